#include "policy/capability.h"

#include <limits.h>
#include <stdlib.h>

#include "policy/util/file.h"
#include "policy/util/schema.h"

#define WORD_CHARACTERS LOWERCASE DIGITS "_-"

/* The first prefix that fits decides. */
static const struct {
    const char *prefix;
    enum grant_kind kind;
} kinds[] = {
    { "filesystem:read:", GRANT_READ },    { "filesystem:write:", GRANT_WRITE },
    { "network:connect:", GRANT_CONNECT }, { "network:bind:", GRANT_BIND },
    { "network:host:", GRANT_HOST },       { "network:localhost:", GRANT_LOCALHOST },
    { "network:private:", GRANT_PRIVATE }, { "network:peer:", GRANT_PEER },
    { "browser:navigate:", GRANT_HOST },   { "github:read:", GRANT_GITHUB },
    { "github:write:", GRANT_GITHUB },     { "terminal:attach:", GRANT_TERMINAL },
    { "app:invoke:", GRANT_INVOKE },       { "browser:", GRANT_BROWSER },
    { "github:", GRANT_GITHUB },           { "terminal:", GRANT_TERMINAL },
};

const char *path_fault(const char *path)
{
    if (path[0] != '/')
        return "is relative";
    if (strlen(path) >= PATH_MAX)
        return "is longer than any path can be";
    if (strchr(path, '*'))
        return "has a * other than a final /*";
    if (strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../") ||
        ends_with(path, "/.") || ends_with(path, "/..") || (path[1] && ends_with(path, "/")))
        return "has an empty, . or .. segment, or a final slash";
    return NULL;
}

bool path_is_declarable(const char *path)
{
    return path_within(path, "/workspace") || path_within(path, "/context") ||
           path_within(path, "/tmp") || path_within(path, "/app");
}

bool path_is_in_node_modules(const char *path)
{
    return strstr(path, "/node_modules/") || ends_with(path, "/node_modules");
}

/* As Python's int() reads it, since the compiled policy must equal the Python SDK's. */
static bool parse_port_scope(const char *scope, uint16_t *port)
{
    AUTO_TEXT struct text digits = { 0 };
    const char *at = scope + strspn(scope, " \t");

    at += *at == '+';
    for (size_t run; (run = strspn(at, DIGITS)) > 0;) {
        text_add(&digits, at, run);
        at += run;
        if (*at == '_' && strspn(at + 1, DIGITS))
            at++;
    }
    return !at[strspn(at, " \t")] && parse_port(text_string(&digits), port);
}

static bool parse_scope(struct capability *capability)
{
    const char *scope = capability->scope;

    switch (capability->kind) {
    case GRANT_READ:
    case GRANT_WRITE:
        capability->path = xstrndup(scope, strlen(scope) - (ends_with(scope, "/*") ? 2 : 0));
        return !path_fault(capability->path);
    case GRANT_CONNECT:
        return streq(scope, "*") || parse_port_scope(scope, &capability->port);
    case GRANT_BIND:
        return parse_port_scope(scope, &capability->port);
    case GRANT_HOST:
        return !host_pattern_parse(&capability->host, scope);
    case GRANT_LOCALHOST:
        return streq(scope, "*");
    case GRANT_PRIVATE:
        return range_parse(scope, &capability->range) && !range_is_forbidden(&capability->range);
    case GRANT_GITHUB:
        return starts_with(capability->text, "github:read:") ||
               starts_with(capability->text, "github:write:");
    case GRANT_INVOKE:
        return made_of(scope, LOWERCASE DIGITS "-");
    default:
        return true;
    }
}

bool capability_parse(struct capability *out, const char *text)
{
    const char *scope = text;

    for (int word = 0; word < 2; word++) {
        size_t length = strspn(scope, WORD_CHARACTERS);

        if (length == 0 || scope[length] != ':')
            return false;
        scope += length + 1;
    }
    if (!*scope || strpbrk(scope, "\r\n") || strstr(scope, "\u2028") || strstr(scope, "\u2029"))
        return false;

    *out = (struct capability){ .text = xstrdup(text) };
    out->scope = out->text + (scope - text);
    for (size_t i = 0; i < COUNT_OF(kinds) && out->kind == GRANT_UNKNOWN; i++)
        if (starts_with(text, kinds[i].prefix))
            out->kind = kinds[i].kind;
    out->void_scope = !parse_scope(out);
    return true;
}

void capability_free(struct capability *capability)
{
    free(capability->text);
    free(capability->path);
    free(capability->host.glob);
}

static void check_path(const struct capability *capability, const struct node *place,
                       struct diags *diags)
{
    const char *action = capability->kind == GRANT_READ ? "read" : "write";
    const char *path = *capability->path ? capability->path : "/";

    if (capability->void_scope && *capability->path) {
        node_error(diags, place, "%s path \"%s\" %s", action, path, path_fault(path));
        diag_fix(diags, "give a full, plain path, for example filesystem:%s:/workspace/out",
                 action);
    } else if (capability->void_scope ||
               (!capability->from_operator && !path_is_declarable(path))) {
        node_error(diags, place, "%s path \"%s\" is outside /workspace, /context, /tmp and /app",
                   action, path);
        diag_fix(diags,
                 "use a path below one of those, or have the operator pass "
                 "--allow filesystem:%s:%s",
                 action, path);
    }
}

static void check_spelling(const struct capability *capability, const struct node *place,
                           struct diags *diags)
{
    AUTO_FREE char *prefix =
        xstrndup(capability->text, (size_t)(capability->scope - capability->text));
    const char *known[COUNT_OF(kinds) + 1] = { 0 };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strchr(kinds[i].prefix, ':')[1])
            known[i] = kinds[i].prefix;
    const char *meant = near_miss(prefix, known);
    if (meant) {
        node_warning(diags, place, "\"%s\" is not a known capability and grants nothing",
                     capability->text);
        diag_fix(diags, "did you mean %s%s?", meant, capability->scope);
    }
}

static void check_void_scope(const struct capability *capability, const struct node *place,
                             struct diags *diags)
{
    const char *scope = capability->scope;
    struct host_pattern unused;
    struct range range;

    switch (capability->kind) {
    case GRANT_CONNECT:
    case GRANT_BIND:
        node_warning(diags, place, "\"%s\" is not a port, and compiles to nothing", scope);
        diag_fix(diags, "write a port from 1 to 65535; for a host use network:host:NAME, and for "
                        "any loopback port network:localhost:*");
        break;
    case GRANT_HOST:
        node_warning(diags, place, "\"%s\" %s, so it grants nothing", scope,
                     host_pattern_parse(&unused, scope));
        diag_fix(diags, "write an ASCII host or pattern, like example.com or *.example.com:8443");
        break;
    case GRANT_LOCALHOST:
        node_error(diags, place, "network:localhost takes only the scope *");
        diag_fix(diags, "write network:localhost:*");
        break;
    case GRANT_PRIVATE:
        node_error(diags, place, "\"%s\" is %s", scope,
                   range_parse(scope, &range) ? "link-local or otherwise never reachable"
                                              : "not an address range");
        diag_fix(diags, "write a private range, like network:private:10.0.0.0/8");
        break;
    case GRANT_INVOKE:
        node_warning(diags, place, "\"%s\" is not an app's name and grants nothing", scope);
        diag_fix(diags, "name each app exactly; app:invoke takes no pattern");
        break;
    default:
        check_spelling(capability, place, diags);
    }
}

void capability_check(const struct capability *capability, const struct node *place,
                      struct diags *diags)
{
    if (capability->path)
        check_path(capability, place, diags);
    else if (capability->void_scope)
        check_void_scope(capability, place, diags);
    else if (capability->kind == GRANT_UNKNOWN || capability->kind == GRANT_BROWSER)
        check_spelling(capability, place, diags);
}

bool capability_is_extension(const struct capability *capability)
{
    return capability->kind == GRANT_LOCALHOST || capability->kind == GRANT_PRIVATE;
}

bool capability_matches(const struct capability *capability, const char *request)
{
    size_t prefix = (size_t)(capability->scope - capability->text);

    return strncmp(capability->text, request, prefix) == 0 &&
           glob_match(capability->scope, request + prefix);
}

char *capability_for_host(const struct host *host)
{
    struct text capability = { 0 };

    text_puts(&capability, "network:host:");
    host_format_scope(&capability, host);
    return text_take(&capability);
}

char *capability_for_address(const struct address *address)
{
    char spelled[INET6_ADDRSTRLEN];

    address_format(address, spelled);
    return xformat("network:private:%s/%d", spelled, address_is_ipv4(address) ? 32 : 128);
}
