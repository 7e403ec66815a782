#include "policy/decide.h"

#define SSH_PORT 22

struct question {
    enum subject subject;
    const struct host *host;
    const char *text; /* a topic or a command line */
};

static bool rule_matches(const struct rule *rule, const struct question *question)
{
    if (rule->subject != question->subject)
        return false;
    if (!question->host)
        return glob_match(rule->pattern, question->text);
    return host_pattern_covers(&rule->host, question->host);
}

static struct verdict last_match(const struct policy *policy, const struct question *question)
{
    for (size_t i = policy->sandbox.rule_count; i-- > 0;) {
        const struct rule *rule = &policy->sandbox.rules[i];

        if (rule_matches(rule, question))
            return (struct verdict){ .effect = rule->effect, .rule = rule };
    }
    return (struct verdict){ .effect = EFFECT_ALLOW };
}

bool host_is_github(const struct policy *policy, const struct host *host)
{
    return streq(host->name, GITHUB_HOST) && policy_guards_github(policy);
}

/* A rule can still deny it, but no rule grants. */
static struct verdict ask_about(const struct policy *policy, const struct host *host)
{
    static const struct capability anything = { .text = "--ask", .right.host.glob = "*" };
    static const struct rule ask = { .effect = EFFECT_ASK, .subject = SUBJECT_HOST };
    struct verdict verdict =
        last_match(policy, &(struct question){ .subject = SUBJECT_HOST, .host = host });

    if (verdict.effect != EFFECT_DENY)
        verdict = (struct verdict){ .effect = EFFECT_ASK, .rule = &ask };
    verdict.grant = &anything;
    return verdict;
}

struct verdict decide_host(const struct policy *policy, const struct host *host)
{
    bool is_github = host_is_github(policy, host);

    for (size_t i = 0; i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];

        if (is_github ? capability->right.mechanism == MECHANISM_GITHUB && host->port == 443
                      : host_pattern_grants(&capability->right.host, host)) {
            struct verdict verdict =
                last_match(policy, &(struct question){ .subject = SUBJECT_HOST, .host = host });

            verdict.grant = capability;
            return verdict;
        }
    }
    if (policy->asks && !is_github)
        return ask_about(policy, host);
    return (struct verdict){ .effect = EFFECT_DENY };
}

bool decide_address(const struct policy *policy, const struct address *address)
{
    enum address_class class = address_classify(address);

    for (size_t i = 0; class == ADDRESS_PRIVATE && i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];

        /* ::/0 holds the mapped form of all IPv4, but nobody writes it to mean that. */
        if (capability_right(capability, MECHANISM_RANGE) &&
            address_is_ipv4(&capability->right.range.first) == address_is_ipv4(address) &&
            range_covers(&capability->right.range, address))
            return true;
    }
    return class == ADDRESS_PUBLIC;
}

struct verdict decide_subject(const struct policy *policy, enum subject subject, const char *text)
{
    return last_match(policy, &(struct question){ .subject = subject, .text = text });
}

bool host_has_request_rules(const struct policy *policy, const struct host *host)
{
    for (size_t i = 0; i < policy->sandbox.rule_count; i++)
        if (policy->sandbox.rules[i].subject == SUBJECT_REQUEST &&
            host_pattern_covers(&policy->sandbox.rules[i].host, host))
            return true;
    return false;
}

/* A token for git over HTTPS must not break git over ssh to the same host. */
bool credential_is_for(const struct credential *credential, const struct host *host)
{
    for (size_t i = 0; i < credential->scopes.count; i++)
        if (host->port != SSH_PORT && host_pattern_covers(&credential->hosts[i], host))
            return true;
    return false;
}

bool credential_is_signing_key(const struct credential *credential)
{
    return ends_with(credential->name, "SECRET_ACCESS_KEY");
}

bool host_takes_credentials(const struct policy *policy, const struct host *host)
{
    for (size_t i = 0; i < policy->sandbox.credential_count; i++)
        if (credential_is_for(&policy->sandbox.credentials[i], host))
            return true;
    return false;
}

bool host_is_inspected(const struct policy *policy, const struct host *host)
{
    return host_is_github(policy, host) || host_has_request_rules(policy, host) ||
           host_takes_credentials(policy, host);
}

bool policy_inspects(const struct policy *policy)
{
    for (size_t i = 0; i < policy->sandbox.rule_count; i++)
        if (policy->sandbox.rules[i].subject == SUBJECT_REQUEST)
            return policy_needs_broker(policy);
    return policy_guards_github(policy) ||
           (policy->sandbox.credential_count && policy_needs_broker(policy));
}

/* Ports that the policy does not mention all fare alike, so one of them stands for the rest. */
struct verdict decide_name(const struct policy *policy, const struct host *host)
{
    struct verdict best = { .effect = EFFECT_DENY };
    CLEANUP(ports_free) struct ports ports = { 0 };
    struct host tried = *host;
    uint16_t other = 1;

    ports_add(&ports, 80);
    ports_add(&ports, 443);
    EACH_CAPABILITY (capability, policy)
        if (capability->right.host.port > 0)
            ports_add(&ports, (uint16_t)capability->right.host.port);
    for (size_t i = 0; i < policy->sandbox.rule_count; i++)
        if (policy->sandbox.rules[i].host.port > 0)
            ports_add(&ports, (uint16_t)policy->sandbox.rules[i].host.port);
    while (other < UINT16_MAX && ports_has(&ports, other))
        other++;
    ports_add(&ports, other);
    for (size_t i = 0; i < ports.count && best.effect != EFFECT_ALLOW; i++) {
        tried.port = ports.items[i];
        struct verdict verdict = decide_host(policy, &tried);

        if (verdict.effect != EFFECT_DENY || !best.grant)
            best = verdict;
    }
    return best;
}
