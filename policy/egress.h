/* The verdict on a host or on an HTTP request. The broker acts on it, and --why prints it. */
#pragma once

#include "policy/policy.h"

struct egress_query {
    const struct host *host;
    bool host_is_approved; /* The operator has answered the host's `ask` rule. */

    const char *method; /* NULL asks about the host alone. */
    const char *target; /* the path and query, as the app wrote them */
    bool is_secure;     /* It would leave under TLS. */
    bool has_override;  /* of the method or the path, in a header */
    bool has_upstream;  /* The broker has an upstream proxy. */
};

enum egress_cause {
    EGRESS_BY_POLICY, /* `rule`, or else `grant` */
    EGRESS_NOT_GRANTED,
    EGRESS_GITHUB_IN_CLEAR, /* or on another port */
    EGRESS_GITHUB_NO_ROUTE,
    EGRESS_GITHUB_NO_SCOPE,
    EGRESS_UNSAFE_REQUEST, /* whatever the rules say; see `fault` */
};

struct egress_verdict {
    enum effect effect;
    enum egress_cause cause;
    const struct capability *grant; /* These two belong to the policy, and may be NULL. */
    const struct rule *rule;
    const char *fault;

    struct text target;                      /* what is to be sent */
    struct text github_target, github_scope; /* Empty unless a route was found. */
};

#define AUTO_EGRESS_VERDICT CLEANUP(egress_verdict_free)

/* The strictest of what the host's grant, its rules, GitHub's routes and the request's rules say.
 * The addresses of a host are a later question: see decide_address(). */
struct egress_verdict decide_egress(const struct policy *policy, const struct egress_query *query);
void egress_verdict_free(struct egress_verdict *verdict);
