/* The verdicts of the broker, the bus and --exec. --why asks the same functions. */
#pragma once

#include "policy/policy.h"

struct verdict {
    enum effect effect;
    const struct capability *grant; /* NULL when nothing grants it */
    const struct rule *rule;        /* the last rule that matched, if any */
};

struct verdict decide_host(const struct policy *policy, const struct host *host);

/* The most lenient verdict on any port of the host: whether its name may be looked up. */
struct verdict decide_name(const struct policy *policy, const struct host *host);

/* Whether a granted host may resolve to this address. */
bool decide_address(const struct policy *policy, const struct address *address);

/* For exec_command, publish and subscribe, which need no grant. */
struct verdict decide_subject(const struct policy *policy, enum subject subject, const char *text);

bool host_is_github(const struct policy *policy, const struct host *host);
bool host_has_request_rules(const struct policy *policy, const struct host *host);
bool credential_is_for(const struct credential *credential, const struct host *host);
bool host_takes_credentials(const struct policy *policy, const struct host *host);

/* An AWS secret, known by its name. It signs requests, and is never sent itself. */
bool credential_is_signing_key(const struct credential *credential);

/* Whether the broker must read the HTTP inside connections to this host, or to any. */
bool host_is_inspected(const struct policy *policy, const struct host *host);
bool policy_inspects(const struct policy *policy);
