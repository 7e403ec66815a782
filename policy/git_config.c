#include "policy/git_config.h"

#include <ctype.h>

#include "policy/util/text.h"

#define BLANKS          " \t\r"
#define NAME_CHARACTERS LOWERCASE UPPERCASE DIGITS "-"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Each of these returns where it stopped. */
static const char *read_name(struct text *out, const char *at)
{
    for (size_t left = strspn(at, NAME_CHARACTERS); left; left--, at++)
        text_printf(out, "%c", tolower((unsigned char)*at));
    return at;
}

static const char *read_section(struct text *section, const char *at)
{
    bool quoted = false;

    text_cut(section, 0);
    for (at = read_name(section, at); *at && *at != '\n' && (quoted || *at != ']'); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && at[1])
            at++;
    }
    return *at ? at + 1 : at;
}

static const char *read_escape(struct text *value, const char *at)
{
    if (starts_with(at, "\r\n"))
        return at + 2;
    if (*at && *at != '\n')
        text_add(value, *at == 'n' ? "\n" : *at == 't' ? "\t" : *at == 'b' ? "\b" : at, 1);
    return *at ? at + 1 : at;
}

static const char *read_value(struct text *value, const char *at)
{
    size_t kept = 0; /* the length without blanks at the end */
    bool quoted = false;

    while (*at && *at != '\n' && (quoted || !strchr("#;", *at))) {
        char next = *at++;
        bool is_blank = !quoted && strchr(BLANKS, next);

        if (next == '"')
            quoted = !quoted;
        else if (next == '\\')
            at = read_escape(value, at);
        else if (!is_blank || value->length)
            text_add(value, &next, 1);
        if (!is_blank)
            kept = value->length;
    }
    text_cut(value, kept);
    return at;
}

static const char *read_setting(const char *section, const char *at, git_setting_fn *found,
                                void *context)
{
    AUTO_TEXT struct text key = { 0 }, value = { 0 };

    text_printf(&key, "%s.", section);
    at = read_name(&key, at);
    at += strspn(at, BLANKS);
    if (*at == '=') {
        at = read_value(&value, at + 1);
        found(key.data, text_string(&value), context);
    }
    return strchrnul(at, '\n');
}

void git_config_parse(const char *text, git_setting_fn *found, void *context)
{
    AUTO_TEXT struct text section = { 0 };
    const char *at = starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;

    while (*(at += strspn(at, BLANKS "\n"))) {
        if (*at == '[')
            at = read_section(&section, at + 1);
        else if (isalpha((unsigned char)*at))
            at = read_setting(text_string(&section), at, found, context);
        else
            at = strchrnul(at, '\n');
    }
}
