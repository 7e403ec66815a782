/* The host and path normalisers. The input is a URL without its scheme. */
#include "policy/github.h"
#include "policy/net/target.h"
#include "policy/request_rules.h"
#include "tests/fuzz/fuzz.h"

static void check_authority(const char *authority, size_t length)
{
    AUTO_FREE char *scope = xstrndup(authority, length);
    struct host_pattern pattern;
    struct host host;
    const char *fault = host_pattern_parse(&pattern, scope);
    AUTO_FREE char *glob = pattern.glob;

    HOLDS(!fault == (glob != NULL));
    if (host_parse(&host, authority, length, 443))
        return;
    check_host(&host);
    HOLDS(fault || host_pattern_grants(&pattern, &host)); /* Both read one spelling alike. */
}

static void check_target(const char *target, unsigned habits)
{
    AUTO_TEXT struct text normal = { 0 }, again = { 0 };

    if (!target_normalise(&normal, target, habits))
        return;
    AUTO_FREE char *path = xformat("%.*s/", (int)strcspn(normal.data, "?"), normal.data);
    HOLDS(path[0] == '/' && !strchr(normal.data, '#'));
    HOLDS(!(habits & TARGET_RESOLVES) || (!strstr(path, "/../") && !strstr(path, "/./")));
    for (size_t i = 0; i < normal.length; i++)
        HOLDS(normal.data[i] > ' ' && normal.data[i] < 0x7f);
    if ((habits & TARGET_CANONICAL) == TARGET_CANONICAL)
        HOLDS(target_normalise(&again, normal.data, habits) && same_text(&normal, &again));
}

static void check_github(const char *target)
{
    AUTO_TEXT struct text normal = { 0 }, again = { 0 }, route = { 0 };

    if (!github_normalise(&normal, target))
        return;
    HOLDS(github_normalise(&again, normal.data) && same_text(&normal, &again));
    if (github_route(&route, "POST", normal.data))
        HOLDS(starts_with(route.data, "github:write:") && !strchr(route.data, '/') &&
              !strcasestr(route.data, "%2f"));
}

/* What passes is below /a and is not /a/b/c, whatever the habits of the server. */
static void check_verdict(const char *target)
{
    struct rule rules[] = {
        { EFFECT_DENY, SUBJECT_REQUEST, "* */*", .method = "*", .host.glob = "*", .path = "/*" },
        { EFFECT_ALLOW, SUBJECT_REQUEST, "* */a/*", .method = "*", .host.glob = "*",
          .path = "/a/*" },
        { EFFECT_DENY, SUBJECT_REQUEST, "* */a/b/c", .method = "*", .host.glob = "*",
          .path = "/a/b/c" },
    };
    struct policy policy = { .sandbox = { .rules = rules, .rule_count = COUNT_OF(rules) } };
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?#"));

    if (decide_request(&policy, "GET", &(struct host){ .name = "a.test" }, target).effect !=
        EFFECT_ALLOW)
        return;
    for (unsigned habits = 0; habits <= TARGET_ALL_HABITS; habits++) {
        AUTO_TEXT struct text read = { 0 };

        HOLDS(target_normalise(&read, path, habits) && !streq(read.data, "/a/b/c"));
        HOLDS(starts_with(read.data, "/a/") || streq(read.data, "/a"));
    }
}

void fuzz_url(const uint8_t *data, size_t size)
{
    const uint8_t *slash = memchr(data, '/', size);
    size_t length = slash ? (size_t)(slash - data) : size;
    AUTO_FREE char *target = xstrndup((const char *)data + length, size - length);

    check_authority((const char *)data, length);
    for (unsigned habits = 0; habits <= TARGET_ALL_HABITS; habits++)
        check_target(target, habits);
    check_github(target);
    check_verdict(target);
}
