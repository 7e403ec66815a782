#include "policy/net/target.h"

#include <ctype.h>
#include <strings.h>

#define DELIMITERS "!$&'()*+,;=:@"

static int hex_value(char digit)
{
    return isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

/* Returns the byte at *at, decoded if it is an escape, and moves past it. -1 for a bad escape. */
static int next_byte(const char **at, const char *end)
{
    const char *c = (*at)++;

    if (*c != '%')
        return (uint8_t)*c;
    if (end - c < 3 || !isxdigit((uint8_t)c[1]) || !isxdigit((uint8_t)c[2]))
        return -1;
    *at += 2;
    return hex_value(c[1]) << 4 | hex_value(c[2]);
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

void percent_encode(struct text *out, const char *bytes, size_t length, const char *kept)
{
    static const char hex[] = "0123456789ABCDEF";

    for (const uint8_t *at = (const uint8_t *)bytes; length-- > 0; at++) {
        if (isalnum(*at) || (ispunct(*at) && (strchr("-._~", *at) || strchr(kept, *at))))
            text_add(out, at, 1);
        else
            text_add(out, (char[]){ '%', hex[*at >> 4], hex[*at & 15] }, 3);
    }
}

static bool respell_path(struct text *out, const char *at, const char *end, unsigned habits)
{
    bool in_parameter = false, in_escaped_parameter = false;

    while (at < end) {
        bool keeps_meaning = *at != '%' || habits & TARGET_DECODES;

        in_parameter = *at != '/' && (in_parameter || *at == ';');
        in_escaped_parameter =
            *at != '/' && (in_escaped_parameter || strncasecmp(at, "%3b", 3) == 0);
        int byte = next_byte(&at, end);
        if (byte < ' ' || (byte == '\\' && in_escaped_parameter && habits & TARGET_TRIMS))
            return false;
        if (byte == '\\' && keeps_meaning && habits & (TARGET_DECODES | TARGET_BACKSLASH))
            byte = '/';
        if (byte == '/' && keeps_meaning && in_parameter && habits & TARGET_TRIMS)
            return false;
        percent_encode(out, &(char){ (char)byte }, 1, keeps_meaning ? DELIMITERS "/" : "");
    }
    return true;
}

static bool respell_query(struct text *out, const char *at, const char *end, unsigned habits)
{
    while (at < end) {
        const char *kept = *at != '%'                ? DELIMITERS "/?\"<>[\\]^`{|}"
                           : habits & TARGET_DECODES ? DELIMITERS "/"
                                                     : "";
        int byte = next_byte(&at, end);

        if (byte < 0)
            return false;
        percent_encode(out, &(char){ byte == '\\' && habits & TARGET_DECODES ? '/' : (char)byte },
                       1, kept);
    }
    return true;
}

/* `segment` starts with its slash. */
static bool add_segment(struct text *path, const char *segment, unsigned habits)
{
    size_t length = 1 + strcspn(segment + 1, habits & TARGET_TRIMS ? "/;" : "/");
    bool is_dots = length > 1 && length <= 3 && strncmp(segment, "/..", length) == 0;
    bool vanishes = is_dots ? habits & TARGET_RESOLVES : length == 1 && habits & TARGET_MERGES;

    if (vanishes && length == 3) {
        if (path->length == 0)
            return false;
        text_cut(path, (size_t)((char *)memrchr(path->data, '/', path->length) - path->data));
    }
    if (!vanishes)
        text_add(path, segment, length);
    else if (!strchr(segment + 1, '/'))
        text_puts(path, "/");
    return true;
}

bool target_normalise(struct text *out, const char *target, unsigned habits)
{
    const char *query = target + strcspn(target, "?#");
    AUTO_TEXT struct text spelled = { 0 }, path = { 0 };

    if (target[0] != '/' || !respell_path(&spelled, target, query, habits))
        return false;
    const char *at = text_string(&spelled);
    if (habits & TARGET_HAS_HOST && starts_with(at, "//"))
        at = strchrnul(at + strspn(at, "/"), '/');
    for (; *at; at = strchrnul(at + 1, '/'))
        if (!add_segment(&path, at, habits))
            return false;
    if (habits & TARGET_TRIMS && ends_with(text_string(&path), "/"))
        text_cut(&path, path.length - 1);
    text_puts(out, path.length ? path.data : "/");
    return respell_query(out, query, strchrnul(query, '#'), habits);
}

bool target_is_clear(const char *target)
{
    static const char *const shifts[] = { "//", ";", "\\", "%2f", "%3b", "%5c" };
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?#"));
    AUTO_TEXT struct text exposed = { 0 };

    if (!target_normalise(&exposed, path, TARGET_DECODES | TARGET_TRIMS))
        return false;
    text_puts(&exposed, "/");
    if (!strstr(exposed.data, "/../"))
        return true;
    for (size_t i = 0; i < COUNT_OF(shifts); i++)
        if (strcasestr(path, shifts[i]))
            return false;

    /* Some servers resolve only the dots that are not escaped. */
    return !strcasestr(path, "%2e") || !strstr(path, "/.");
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
