#include "policy/net/target.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/util/lists.h"

#define UNRESERVED UPPERCASE LOWERCASE DIGITS "-._~"
#define DELIMITERS "!$&'()*+,;=:@"

/* Returns the byte at *at, decoded if it is an escape, and moves past it. -1 for a bad escape. */
static int next_byte(const char **at, const char *end)
{
    const char *c = (*at)++;

    if (*c != '%')
        return (uint8_t)*c;
    if (end - c < 3 || !isxdigit((uint8_t)c[1]) || !isxdigit((uint8_t)c[2]))
        return -1;
    *at += 2;
    return (int)strtol((char[]){ c[1], c[2], '\0' }, NULL, 16);
}

bool percent_decode(struct text *out, const char *bytes, size_t length)
{
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        int byte = next_byte(&at, end);

        if (byte < 0)
            return false;
        text_add(out, &(char){ (char)byte }, 1);
    }
    return true;
}

static bool decodes_slashes(enum target_form form)
{
    return form == TARGET_DECODED || form == TARGET_LENIENT;
}

/* Gives each byte one spelling. */
static bool respell(struct text *out, const char *at, const char *end, enum target_form form,
                    bool in_query)
{
    bool in_parameter = false;

    while (at < end) {
        bool escaped = *at == '%';

        in_parameter = !in_query && *at != '/' && (in_parameter || *at == ';');
        int byte = next_byte(&at, end);

        if (byte < 0 || (byte < 0x20 && !in_query))
            return false;
        if (decodes_slashes(form) && byte == '\\')
            byte = '/';
        if (form == TARGET_LENIENT && in_parameter && byte == '/')
            return false;
        bool keeps_meaning = !escaped || decodes_slashes(form);
        if (byte && (strchr(UNRESERVED, byte) || (keeps_meaning && strchr(DELIMITERS "/", byte)) ||
                     (!escaped && in_query && byte > 0x20 && byte < 0x7f)))
            text_add(out, &(char){ (char)byte }, 1);
        else
            text_printf(out, "%%%02X", (unsigned)byte);
    }
    return true;
}

static bool add_segment(struct text *out, size_t root, char *segment, enum target_form form)
{
    AUTO_TEXT struct text decoded = { 0 };

    if (form == TARGET_LENIENT)
        segment[strcspn(segment, ";")] = '\0';
    if (!percent_decode(&decoded, segment, strlen(segment)))
        return false;
    const char *meaning = text_string(&decoded);
    if (strlen(meaning) != decoded.length || (form == TARGET_GITHUB && strpbrk(meaning, "/\\")))
        return false;
    if (streq(meaning, "..")) {
        if (out->length == root || decodes_slashes(form))
            return false;
        text_cut(out, (size_t)((char *)memrchr(out->data, '/', out->length) - out->data));
    } else if (*meaning && !streq(meaning, ".")) {
        text_printf(out, "/%s", segment);
    }
    return true;
}

bool target_normalise(struct text *out, const char *target, enum target_form form)
{
    const char *query = target + strcspn(target, "?#"), *end = strchrnul(query, '#');
    AUTO_STRINGS struct strings segments = { 0 };
    AUTO_TEXT struct text path = { 0 };
    size_t root = out->length;

    if (target[0] != '/')
        return false;
    if (form == TARGET_GITHUB)
        text_add(&path, target, (size_t)(query - target));
    else if (!respell(&path, target, query, form, false))
        return false;
    strings_split(&segments, text_string(&path), "/");
    for (size_t i = 0; i < segments.count; i++)
        if (!add_segment(out, root, segments.items[i], form))
            return false;

    bool names_folder = ends_with(text_string(&path), "/") || ends_with(text_string(&path), "/.") ||
                        ends_with(text_string(&path), "/..");
    if (out->length == root ||
        (names_folder && (form == TARGET_CANONICAL || form == TARGET_DECODED)))
        text_puts(out, "/");
    if (form == TARGET_GITHUB) {
        text_add(out, query, (size_t)(end - query));
        return true;
    }
    return respell(out, query, end, form, true);
}

const char *url_parse(const char *url, struct host *host, bool *secure, struct text *target)
{
    *secure = strncasecmp(url, "https://", 8) == 0;
    if (!*secure && strncasecmp(url, "http://", 7) != 0)
        return "is missing: a proxy request needs an absolute http:// or https:// URL";
    const char *authority = url + (*secure ? 8 : 7), *path = authority + strcspn(authority, "/?#");
    text_printf(target, "%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
    return host_parse(host, authority, (size_t)(path - authority), *secure ? 443 : 80);
}
