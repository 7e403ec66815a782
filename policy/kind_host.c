#include "policy/kind_host.h"

#include "policy/kind_berth.h"
#include "policy/lint.h"

static bool parse_host(struct right *right, const char *scope)
{
    return !host_pattern_parse(&right->host, scope);
}

static bool parse_range(struct right *right, const char *scope)
{
    return range_parse(scope, &right->range) && !range_is_forbidden(&right->range);
}

static bool parse_nothing(struct right *right, const char *scope)
{
    (void)right, (void)scope;
    return false;
}

static void check_host(const struct capability *capability, const struct node *place,
                       struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_warning(diags, place, "\"%s\" %s, so it grants nothing", capability->scope,
                 host_pattern_parse(&(struct host_pattern){ 0 }, capability->scope));
    diag_fix(diags, "write an ASCII host or pattern, like example.com or *.example.com:8443");
}

static void check_range(const struct capability *capability, const struct node *place,
                        struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_error(diags, place, "\"%s\" is %s", capability->scope,
               range_parse(capability->scope, &(struct range){ 0 })
                   ? "link-local or otherwise never reachable"
                   : "not an address range");
    diag_fix(diags, "write a private range, like network:private:10.0.0.0/8");
}

static const struct capability *first_route(const struct policy *policy)
{
    const struct capability *host = policy_find(policy, MECHANISM_HOST);

    return host ? host : policy_find(policy, MECHANISM_GITHUB);
}

static void lint_route(const struct capability *capability, const struct lint *lint)
{
    if (!network_is_direct(lint->network) || capability != first_route(lint->policy))
        return;
    lint_report(lint, capability, false,
                "host, request and GitHub rules are unenforced: with direct connections granted, "
                "the app can go around the broker");
    diag_fix(lint->diags, "replace network:connect with network:host:HOST:PORT");
}

static void lint_range(const struct capability *capability, const struct lint *lint)
{
    if (capability != policy_find(lint->policy, MECHANISM_RANGE) || first_route(lint->policy))
        return;
    lint_report(lint, capability, false, "network:private has no effect without a host grant");
    diag_fix(lint->diags, "add network:host:NAME for the host in that range");
}

#define HOST_KIND                                                                                  \
    MECHANISM_HOST, .parse = parse_host, .check = check_host, .lint = lint_route,                  \
                    .lead = "You may reach", .end = " (ports 80 and 443, unless one is given)."

const struct kind kind_host = { HOST_KIND };
const struct kind kind_navigate = { HOST_KIND, .fixed = display_rights };
const struct kind kind_private = {
    MECHANISM_RANGE,      .is_extension = true, .parse = parse_range,
    .check = check_range, .lint = lint_range,   .lead = "Those hosts may be in the private ranges",
    .end = ".",
};
const struct kind kind_github = {
    MECHANISM_GITHUB,
    .lint = lint_route,
    .lead = "You may use the GitHub API for",
    .end = ".",
};

/* Any other action grants nothing, but still puts the API behind the route table. */
const struct kind kind_github_other = { MECHANISM_GITHUB, .parse = parse_nothing };
