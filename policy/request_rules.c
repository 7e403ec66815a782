#include "policy/request_rules.h"

#include "policy/github.h"
#include "policy/net/target.h"

/* The most that one verdict may read: a target's length, times its readings. A head's worth of an
 * ordinary one has four, and the longest key in S3 may have them all. */
#define READING_COST_MAX ((size_t)256 << 10)

/* A request, as a server with these habits reads it. */
struct reading {
    const struct policy *policy;
    const char *method;
    const struct host *host;
    unsigned habits;
    struct text target;
    struct text by_name; /* the same, if it names something of GitHub's by number */
};

typedef bool matcher(const char *glob, const char *string);

/* The first, if they are alike. */
static struct verdict stricter(struct verdict first, struct verdict second)
{
    return first.effect == EFFECT_DENY || first.effect == second.effect ||
                   second.effect == EFFECT_ALLOW
               ? first
               : second;
}

/* Whether the glob matches with some names in place of GITHUB_ANY_NAME. */
static bool glob_may_match(const char *glob, const char *string)
{
    size_t length = strlen(glob);
    AUTO_FREE bool *reached = xalloc(length + 1); /* each place in the glob, by the string so far */

    reached[0] = true;
    for (;; string++) {
        bool is_name = *string == *GITHUB_ANY_NAME;

        for (size_t i = 0; i < length; i++)
            reached[i + 1] |= reached[i] && (glob[i] == '*' || (is_name && glob[i] != '/'));
        if (!*string)
            return reached[length];
        for (size_t i = length + 1; !is_name && i-- > 0;)
            reached[i] = (reached[i] && glob[i] == '*') ||
                         (i > 0 && reached[i - 1] && glob[i - 1] == *string);
    }
}

/* A rule sees the query only if its pattern has one, and no * reaches from the path into it. */
static bool pattern_matches(const char *pattern, unsigned habits, const char *target,
                            matcher *matches)
{
    AUTO_TEXT struct text read = { 0 };

    /* Both are read the same way, unless what that drops from a pattern would widen it. */
    habits &= TARGET_MERGES | TARGET_DECODES | TARGET_TRIMS;
    if (strchr(pattern, ';') || ends_with(pattern, "*/"))
        habits &= ~(unsigned)TARGET_TRIMS;
    if (target_normalise(&read, pattern, habits))
        pattern = read.data;

    const char *query = strchr(pattern, '?');
    AUTO_FREE char *glob = xstrndup(pattern, strcspn(pattern, "?"));
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    return matches(glob, path) && (!query || glob_match(query, strchrnul(target, '?')));
}

/* A rule's `path` is canonical. One that was written with // covers that spelling too. */
static bool rule_matches(const struct rule *rule, const struct reading *reading,
                         const struct text *target, matcher *matches)
{
    const char *written = strchrnul(rule->pattern, '/');

    return target->length && (pattern_matches(rule->path, reading->habits, target->data, matches) ||
                              (strstr(written, "//") &&
                               pattern_matches(written, reading->habits, target->data, matches)));
}

/* The last rule that matches decides. A number could be that of any repository, so a later rule
 * that names one counts too, if it is stricter. */
static struct verdict last_match(const struct reading *reading)
{
    const struct sandbox *sandbox = &reading->policy->sandbox;
    struct verdict possible = { .effect = EFFECT_ALLOW };

    for (size_t i = sandbox->rule_count; i-- > 0;) {
        const struct rule *rule = &sandbox->rules[i];
        struct verdict verdict = { .effect = rule->effect, .rule = rule };

        if (rule->subject != SUBJECT_REQUEST || !host_pattern_covers(&rule->host, reading->host) ||
            !glob_match(rule->method, reading->method))
            continue;
        if (rule_matches(rule, reading, &reading->target, glob_match) ||
            rule_matches(rule, reading, &reading->by_name, glob_match))
            return stricter(verdict, possible);
        if (rule_matches(rule, reading, &reading->by_name, glob_may_match))
            possible = stricter(possible, verdict);
    }
    return possible;
}

static struct verdict judge_as_read(struct reading reading, const char *target, unsigned habits)
{
    struct verdict verdict = { .effect = EFFECT_DENY };

    reading.habits = habits;
    if (target_normalise(&reading.target, target, habits)) {
        if (host_is_github(reading.policy, reading.host))
            github_by_name(&reading.by_name, reading.target.data);
        verdict = last_match(&reading);
    }
    text_free(&reading.target);
    text_free(&reading.by_name);
    return verdict;
}

static bool loses_only_final_slash(const char *target, unsigned habits)
{
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?#"));
    AUTO_TEXT struct text whole = { 0 }, trimmed = { 0 };

    return target_normalise(&whole, path, habits) &&
           target_normalise(&trimmed, path, habits | TARGET_TRIMS) &&
           streq(whole.data + smaller(trimmed.length, whole.length), "/") &&
           starts_with(whole.data, trimmed.data);
}

/* With and without TARGET_TRIMS. Since its final slash may count, "/public/" must not fall to a
 * blanket denial as "/public". */
static struct verdict judge_pair(struct reading reading, const char *target, unsigned habits)
{
    struct verdict whole = judge_as_read(reading, target, habits);
    struct verdict trimmed = judge_as_read(reading, target, habits | TARGET_TRIMS);

    if (whole.rule && trimmed.rule && whole.rule > trimmed.rule &&
        loses_only_final_slash(target, habits))
        return whole;
    return stricter(whole, trimmed);
}

/* Leaves out those that could not change this path, which for most is nearly all. */
static unsigned habits_to_try(const char *target)
{
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?#"));
    AUTO_TEXT struct text exposed = { 0 };

    target_normalise(&exposed, path, TARGET_DECODES);
    const char *read = text_string(&exposed);
    return TARGET_DECODES | (strchr(path, '\\') ? TARGET_BACKSLASH : 0) |
           (strstr(read, "/.") ? TARGET_RESOLVES : 0) |
           (strstr(read, "//") || strstr(read, "/;") ? TARGET_MERGES : 0) |
           (starts_with(read, "//") ? TARGET_HAS_HOST : 0);
}

struct verdict decide_request(const struct policy *policy, const char *method,
                              const struct host *host, const char *target)
{
    struct reading reading = { .policy = policy, .method = method, .host = host };
    unsigned tried = habits_to_try(target);

    if (strlen(target) << (1 + __builtin_popcount(tried)) > READING_COST_MAX ||
        !target_is_clear(target))
        return (struct verdict){ .effect = EFFECT_DENY };
    struct verdict verdict = judge_pair(reading, target, 0);
    for (unsigned habits = 1; habits <= tried && verdict.effect != EFFECT_DENY; habits++)
        if ((habits & tried) == habits)
            verdict = stricter(verdict, judge_pair(reading, target, habits));
    return verdict;
}
