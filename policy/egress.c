#include "policy/egress.h"

#include "policy/decide.h"
#include "policy/github.h"
#include "policy/request_rules.h"

#define TARGET_UNCLEAR                                                                             \
    "the path has a bad escape or a control character, climbs past the root, or has a .. or "      \
    "slashes "                                                                                     \
    "that servers read too differently, so no rule can judge it"

static void deny(struct egress_verdict *verdict, enum egress_cause cause, const char *fault)
{
    verdict->effect = EFFECT_DENY;
    verdict->cause = cause;
    verdict->fault = fault;
    verdict->rule = NULL;
    if (!fault)
        verdict->grant = NULL;
}

static void check_host(struct egress_verdict *verdict, const struct policy *policy,
                       const struct egress_query *query)
{
    struct verdict host = decide_host(policy, query->host);

    verdict->grant = host.grant;
    if (!host.grant) {
        deny(verdict,
             host_is_github(policy, query->host) ? EGRESS_GITHUB_IN_CLEAR : EGRESS_NOT_GRANTED,
             NULL);
    } else if (host.effect != EFFECT_ASK || !query->host_is_approved) {
        verdict->effect = host.effect;
        verdict->rule = host.rule;
    }
}

/* These would show the broker's own headers to the app, or make the origin read another method or
 * path than the one that was judged. */
static void check_method(struct egress_verdict *verdict, const struct policy *policy,
                         const struct egress_query *query)
{
    const struct host *host = query->host;

    if (streq(query->method, "CONNECT"))
        deny(verdict, EGRESS_UNSAFE_REQUEST, "CONNECT is refused inside an inspected tunnel");
    else if (streq(query->method, "TRACE") &&
             (query->has_upstream || host_takes_credentials(policy, host)))
        deny(verdict, EGRESS_UNSAFE_REQUEST, "TRACE is refused here, since it echoes credentials");
    else if (query->has_override &&
             (host_is_github(policy, host) || host_has_request_rules(policy, host)))
        deny(verdict, EGRESS_UNSAFE_REQUEST,
             "a header that overrides the method or the path is refused for this host");
}

static void check_github(struct egress_verdict *verdict, const struct policy *policy,
                         const struct egress_query *query)
{
    if (!host_is_github(policy, query->host))
        return;
    if (!query->is_secure) {
        deny(verdict, EGRESS_GITHUB_IN_CLEAR, NULL);
        return;
    }
    if (!github_normalise(&verdict->github_target, query->target) ||
        !github_route(&verdict->github_scope, query->method, verdict->github_target.data)) {
        deny(verdict, EGRESS_GITHUB_NO_ROUTE, NULL);
        return;
    }
    text_cut(&verdict->target, 0);
    text_puts(&verdict->target, verdict->github_target.data);
    verdict->grant = policy_find_match(policy, verdict->github_scope.data);
    if (!verdict->grant)
        deny(verdict, EGRESS_GITHUB_NO_SCOPE, NULL);
    else if (verdict->effect == EFFECT_ALLOW)
        verdict->rule = NULL;
}

/* An operator who approves the host has not approved the request, so the stricter decides. */
static void check_rules(struct egress_verdict *verdict, const struct policy *policy,
                        const struct egress_query *query)
{
    if (!host_has_request_rules(policy, query->host))
        return;
    struct verdict request =
        decide_request(policy, query->method, query->host, text_string(&verdict->target));
    if (!request.rule && request.effect == EFFECT_DENY) {
        deny(verdict, EGRESS_UNSAFE_REQUEST, TARGET_UNCLEAR);
    } else if (request.rule && (request.effect != EFFECT_ALLOW || verdict->effect != EFFECT_ASK)) {
        verdict->effect = request.effect;
        verdict->rule = request.rule;
    }
}

struct egress_verdict decide_egress(const struct policy *policy, const struct egress_query *query)
{
    static void (*const checks[])(struct egress_verdict *, const struct policy *,
                                  const struct egress_query *) = { check_method, check_github,
                                                                   check_rules };
    struct egress_verdict verdict = { .effect = EFFECT_ALLOW };

    check_host(&verdict, policy, query);
    if (!query->method)
        return verdict;
    text_puts(&verdict.target, query->target);
    for (size_t i = 0; i < COUNT_OF(checks) && verdict.effect != EFFECT_DENY; i++)
        checks[i](&verdict, policy, query);
    return verdict;
}

void egress_verdict_free(struct egress_verdict *verdict)
{
    text_free(&verdict->target);
    text_free(&verdict->github_target);
    text_free(&verdict->github_scope);
}
