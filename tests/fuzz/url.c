/* The host and path normalisers. The input is a URL without its scheme. */
#include "policy/github.h"
#include "policy/net/target.h"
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

static void check_target(const char *target, enum target_form form)
{
    AUTO_TEXT struct text normal = { 0 }, again = { 0 }, route = { 0 };

    if (!target_normalise(&normal, target, form))
        return;
    AUTO_FREE char *path = xformat("%.*s/", (int)strcspn(normal.data, "?"), normal.data);
    HOLDS(path[0] == '/' && !strstr(path, "/../") && !strstr(path, "/./"));
    HOLDS(!strchr(normal.data, '#') && strlen(normal.data) == normal.length);
    HOLDS(target_normalise(&again, normal.data, form) && same_text(&normal, &again));
    if (form != TARGET_GITHUB) {
        for (size_t i = 0; i < normal.length; i++)
            HOLDS(normal.data[i] > ' ' && normal.data[i] < 0x7f);
    } else if (github_route(&route, "POST", normal.data)) {
        HOLDS(starts_with(route.data, "github:write:") && !strchr(route.data, '/'));
    }
}

void fuzz_url(const uint8_t *data, size_t size)
{
    const uint8_t *slash = memchr(data, '/', size);
    size_t length = slash ? (size_t)(slash - data) : size;
    AUTO_FREE char *target = xstrndup((const char *)data + length, size - length);

    check_authority((const char *)data, length);
    check_target(target, TARGET_CANONICAL);
    check_target(target, TARGET_DECODED);
    check_target(target, TARGET_LENIENT);
    check_target(target, TARGET_GITHUB);
}
