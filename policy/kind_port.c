#include "policy/kind_port.h"

#include "policy/lint.h"

/* As Python's int() reads it, since the compiled policy must equal the Python SDK's. */
static bool parse_one(struct right *right, const char *scope)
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
    return !at[strspn(at, " \t")] && parse_port(text_string(&digits), &right->port);
}

static bool parse_any(struct right *right, const char *scope)
{
    (void)right;
    return streq(scope, "*");
}

static bool parse_either(struct right *right, const char *scope)
{
    return parse_any(right, scope) || parse_one(right, scope);
}

static void check_port(const struct capability *capability, const struct node *place,
                       struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_warning(diags, place, "\"%s\" is not a port, and compiles to nothing", capability->scope);
    diag_fix(diags, "write a port from 1 to 65535; for a host use network:host:NAME, and for "
                    "any loopback port network:localhost:*");
}

static void check_localhost(const struct capability *capability, const struct node *place,
                            struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_error(diags, place, "network:localhost takes only the scope *");
    diag_fix(diags, "write network:localhost:*");
}

static void lint_connect(const struct capability *capability, const struct lint *lint)
{
    uint16_t port = capability->right.port;

    if (!lint->policy->unrestricted && !ports_has(&lint->policy->connect_ports, port))
        lint_left_out(lint, capability, port ? "networkPorts" : "networkUnrestricted");
}

static void lint_localhost(const struct capability *capability, const struct lint *lint)
{
    if (lint->network != NETWORK_PORTS ||
        capability != policy_find(lint->policy, MECHANISM_LOOPBACK))
        return;
    lint_report(lint, capability, true,
                "network:localhost cannot be held together with a direct port");
    diag_fix(lint->diags, "replace network:connect:PORT with network:host:HOST:PORT, which "
                          "goes through the broker, or grant network:connect:*");
}

const struct kind kind_connect = { MECHANISM_CONNECT, .parse = parse_either, .check = check_port,
                                   .lint = lint_connect };
const struct kind kind_bind = { MECHANISM_BIND, .parse = parse_one, .check = check_port };
const struct kind kind_localhost = {
    MECHANISM_LOOPBACK,
    .is_extension = true,
    .parse = parse_any,
    .check = check_localhost,
    .lint = lint_localhost,
    .lead = "You may listen on 127.0.0.1 and connect to your own listeners.",
};
