#include "policy/decide.h"

#include "policy/target.h"

#define SSH_PORT 22

struct question {
    enum subject subject;
    const struct host *host;
    const char *method;
    const char *text; /* a topic, a command line, or a request's target */
    bool is_lenient;  /* The target is in TARGET_LENIENT form. */
};

/* A rule sees the query only if its pattern has one. */
static bool target_matches(const char *pattern, const struct question *question)
{
    const char *target = question->text;
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    AUTO_TEXT struct text lenient = { 0 };

    /* Both are read the same way, unless what that drops from a pattern would widen it. */
    if (question->is_lenient && !strchr(pattern, ';') && !ends_with(pattern, "*/") &&
        target_normalise(&lenient, pattern, TARGET_LENIENT))
        pattern = lenient.data;
    return glob_match(pattern, strchr(pattern, '?') ? target : path);
}

static bool rule_matches(const struct rule *rule, const struct question *question)
{
    if (rule->subject != question->subject)
        return false;
    if (!question->host)
        return glob_match(rule->pattern, question->text);
    if (!host_pattern_covers(&rule->host, question->host))
        return false;
    return !question->method ||
           (glob_match(rule->method, question->method) && target_matches(rule->path, question));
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

struct verdict decide_host(const struct policy *policy, const struct host *host)
{
    bool is_github = host_is_github(policy, host);

    for (size_t i = 0; i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];

        if (is_github ? capability->kind == GRANT_GITHUB && host->port == 443
                      : host_pattern_grants(&capability->host, host)) {
            struct verdict verdict =
                last_match(policy, &(struct question){ .subject = SUBJECT_HOST, .host = host });

            verdict.grant = capability;
            return verdict;
        }
    }
    return (struct verdict){ .effect = EFFECT_DENY };
}

bool decide_address(const struct policy *policy, const struct address *address)
{
    enum address_class class = address_classify(address);

    for (size_t i = 0; class == ADDRESS_PRIVATE && i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];

        /* ::/0 holds the mapped form of all IPv4, but nobody writes it to mean that. */
        if (capability->kind == GRANT_PRIVATE && !capability->void_scope &&
            address_is_ipv4(&capability->range.first) == address_is_ipv4(address) &&
            range_covers(&capability->range, address))
            return true;
    }
    return class == ADDRESS_PUBLIC;
}

struct verdict decide_subject(const struct policy *policy, enum subject subject, const char *text)
{
    return last_match(policy, &(struct question){ .subject = subject, .text = text });
}

struct verdict decide_request(const struct policy *policy, const char *method,
                              const struct host *host, const char *target)
{
    struct question question = { SUBJECT_REQUEST, host, method, target, false };
    struct verdict as_sent = last_match(policy, &question);
    AUTO_TEXT struct text lenient = { 0 };

    /* Origins differ in how they read a path, so the stricter reading decides. */
    if (!target_normalise(&lenient, target, TARGET_LENIENT))
        return (struct verdict){ .effect = EFFECT_DENY };
    question.text = text_string(&lenient);
    question.is_lenient = true;
    struct verdict as_read = last_match(policy, &question);

    /* With its final slash back, "/public/" must not fall to a blanket denial as "/public". */
    size_t path_length = strcspn(target, "?");
    if (as_read.effect > as_sent.effect && as_sent.rule && as_sent.rule > as_read.rule &&
        path_length == strcspn(question.text, "?") + 1 && target[path_length - 1] == '/' &&
        strncmp(target, question.text, path_length - 1) == 0)
        return as_sent;
    return as_read.effect > as_sent.effect ? as_read : as_sent;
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
