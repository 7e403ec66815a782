#include "policy/net/host.h"

#include <ctype.h>

#include "policy/util/lists.h"

#define LABEL_MAX       63
#define NAME_CHARACTERS LOWERCASE DIGITS "-_."

/* Resolvers read a name that ends in a number as an address: 2130706433, 0x7f.1, 0177.0.0.1. */
static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *label = dot ? dot + 1 : name;

    return made_of(label, DIGITS) ||
           (starts_with(label, "0x") && (!label[2] || made_of(label + 2, DIGITS "abcdef")));
}

static const char *check_labels(const char *name)
{
    if (!made_of(name, NAME_CHARACTERS))
        return "has a character that no host name has";
    for (const char *label = name;; label++) {
        size_t length = strcspn(label, ".");

        if (length == 0 || length > LABEL_MAX)
            return "has an empty or over-long label";
        label += length;
        if (!*label)
            break;
    }
    return ends_in_number(name) ? "is an address in an ambiguous spelling" : NULL;
}

const char *host_parse_name(struct host *out, const char *name, size_t length)
{
    bool bracketed = length >= 2 && name[0] == '[' && name[length - 1] == ']';

    *out = (struct host){ 0 };
    if (bracketed) {
        name++;
        length -= 2;
    } else if (length > 0 && name[length - 1] == '.') {
        length--;
    }
    if (length == 0 || length > HOST_NAME_LENGTH_MAX)
        return "is empty or too long";
    if (memchr(name, '\0', length))
        return "has a NUL";
    for (size_t i = 0; i < length; i++)
        out->name[i] = (char)tolower((uint8_t)name[i]);
    out->is_address = address_parse(out->name, &out->address);
    if (bracketed && !(out->is_address && strchr(out->name, ':')))
        return "is not an IPv6 address";
    if (!out->is_address)
        return check_labels(out->name);
    address_format(&out->address, out->name);
    return NULL;
}

const char *host_parse(struct host *out, const char *authority, size_t length, uint16_t usual_port)
{
    const char *colon = length ? memrchr(authority, ':', length) : NULL;
    uint16_t port = usual_port;

    if (colon && authority[length - 1] != ']') {
        size_t digits = (size_t)(authority + length - colon - 1);
        char number[6] = "";

        memcpy(number, colon + 1, digits < sizeof(number) ? digits : 0);
        if (strlen(number) != digits || !parse_port(number, &port))
            return "has no valid port";
        length -= digits + 1;
        if (authority[0] != '[' && memchr(authority, ':', length))
            return "has a colon outside brackets";
    }
    const char *fault = host_parse_name(out, authority, length);
    out->port = port;
    return fault;
}

bool host_equal(const struct host *a, const struct host *b)
{
    return a->port == b->port && streq(a->name, b->name);
}

void host_format(struct text *out, const struct host *host, uint16_t usual_port)
{
    text_printf(out, strchr(host->name, ':') ? "[%s]" : "%s", host->name);
    if (host->port != usual_port)
        text_printf(out, ":%u", host->port);
}

void host_format_scope(struct text *out, const struct host *host)
{
    host_format(out, host, host->port == 80 ? 80 : 443);
}

const char *host_pattern_parse(struct host_pattern *out, const char *scope)
{
    AUTO_FREE char *name = xstrdup(scope);
    char *colon = strrchr(name, ':');
    struct host host;

    *out = (struct host_pattern){ .port = PORT_UNSTATED };
    if (strchr(scope, '/'))
        return "names a URL, not a host";
    if (colon && colon > name && (streq(colon, ":*") || made_of(colon + 1, DIGITS))) {
        uint16_t port = 0;

        if (colon[1] != '*' && !parse_port(colon + 1, &port))
            return "has a port outside 1 to 65535";
        out->port = port ? port : PORT_ANY;
        *colon = '\0';
    }
    if (name[0] != '[' && strchr(name, ':'))
        return "has a colon that starts no port (an IPv6 address needs brackets)";
    if (!strchr(name, '*')) {
        const char *fault = host_parse_name(&host, name, strlen(name));

        out->glob = fault ? NULL : xstrdup(host.name);
        return fault;
    }
    for (char *c = name; *c; c++)
        *c = (char)tolower((uint8_t)*c);
    if (!made_of(name, NAME_CHARACTERS "*"))
        return "has a character that no host name has";
    out->glob = xstrndup(name, strlen(name) - ends_with(name, "."));
    return NULL;
}

bool host_pattern_covers(const struct host_pattern *pattern, const struct host *host)
{
    return pattern->glob && (pattern->port <= 0 || pattern->port == host->port) &&
           glob_match(pattern->glob, host->name);
}

bool host_pattern_grants(const struct host_pattern *pattern, const struct host *host)
{
    if (pattern->port == PORT_UNSTATED && host->port != 80 && host->port != 443)
        return false;
    return host_pattern_covers(pattern, host);
}
