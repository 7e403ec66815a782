/* One spelling of a host, the patterns that match it, and NO_PROXY lists. */
#include "policy/net/upstream.h"
#include "tests/unit/unit.h"

static struct host parsed(const char *authority)
{
    struct host host;

    assert_null(host_parse(&host, authority, strlen(authority), 443));
    return host;
}

static void every_spelling_becomes_one(void **state)
{
    static const char *const pairs[][2] = {
        { "Example.COM", "example.com:443" },
        { "example.com.:80", "example.com:80" },
        { "_srv.1e100.test:65535", "_srv.1e100.test:65535" },
        { "[FD00:0:0::01]", "[fd00::1]:443" },
        { "[::ffff:10.0.0.1]:1", "10.0.0.1:1" },
        { "[::FFFF:a00:1]", "10.0.0.1:443" },
        { "10.0.0.1.", "10.0.0.1:443" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_TEXT struct text spelled = { 0 };
        struct host host = parsed(pairs[i][0]);

        host_format(&spelled, &host, 0);
        assert_string_equal(spelled.data, pairs[i][1]);
    }
}

static void what_could_be_read_two_ways_is_refused(void **state)
{
    /* clang-format off */
    static const char *const refused[] = {
        "", ".", ":80", "a..b", ".a", "a..", "a b", "a\tb", "a\x7f", "a/b", "a\\b", "*.a",
        "u@a", "u:p@a", "a%2eb", "b\xc3\xbc.test", "a:", "a:0", "a:65536", "a:+80", "a:80:80",
        "167772161", "0xa000001", "10.1", "10.0.1", "012.0.0.1", "10.0.0.0x1", "10.0.0.256", "a.0x",
        "fd00::1", "[fd00::1", "fd00::1]", "[fd00::1%lo]", "[fd00::1].", "[10.0.0.1]", "[a]", "[]",
    };
    /* clang-format on */
    struct host host;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (!host_parse(&host, refused[i], strlen(refused[i]), 443))
            fail_msg("\"%s\" became %s", refused[i], host.name);
    assert_non_null(host_parse(&host, "a\0b", 3, 443));
    assert_non_null(host_parse(&host, "a:8\0", 4, 443));
}

static void labels_and_names_have_their_limits(void **state)
{
    char name[HOST_NAME_LENGTH_MAX + 1];
    struct host host;

    (void)state;
    memset(name, 'a', sizeof(name));
    assert_null(host_parse_name(&host, name, 63));
    assert_non_null(host_parse_name(&host, name, 64));
    name[63] = name[127] = name[191] = '.';
    assert_null(host_parse_name(&host, name, HOST_NAME_LENGTH_MAX));
    assert_non_null(host_parse_name(&host, name, HOST_NAME_LENGTH_MAX + 1));
}

static void a_pattern_with_no_port_grants_two_and_restricts_all(void **state)
{
    static const struct {
        const char *scope, *host;
        bool grants, covers;
    } cases[] = {
        { "Example.com.", "example.com:80", true, true },
        { "example.com", "example.com:22", false, true },
        { "example.com:22", "example.com:22", true, true },
        { "example.com:22", "example.com", false, false },
        { "example.com:*", "example.com:22", true, true },
        { "example.com", "a.example.com", false, false },
        { "*.EXAMPLE.com", "a.b.example.com", true, true },
        { "*.example.com", "example.com", false, false },
        { "*.example.com", "badexample.com", false, false },
        { "*.example.com", "a.example.com.test", false, false },
        { "[FD00:0::1]:22", "[fd00::1]:22", true, true },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = parsed(cases[i].host);
        struct host_pattern pattern;

        assert_null(host_pattern_parse(&pattern, cases[i].scope));
        if (host_pattern_grants(&pattern, &host) != cases[i].grants ||
            host_pattern_covers(&pattern, &host) != cases[i].covers)
            fail_msg("%s is wrong about %s", cases[i].scope, cases[i].host);
        free_pointer(&pattern.glob);
    }
}

static bool bypasses(const char *list, const char *authority)
{
    struct host host = parsed(authority);

    return upstream_is_bypassed(list, &host);
}

static void no_proxy_names_domains_ports_and_ranges(void **state)
{
    (void)state;
    assert_false(bypasses(NULL, "example.com"));
    assert_true(bypasses("a.test, *", "example.com"));
    assert_true(bypasses(".Example.com", "example.com"));
    assert_true(bypasses("example.com", "a.example.com"));
    assert_false(bypasses("example.com", "badexample.com"));
    assert_false(bypasses("example.com:80", "example.com:443"));
    assert_true(bypasses("10.0.0.0/8", "10.1.2.3"));
    assert_false(bypasses("10.0.0.0/8", "11.1.2.3"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_becomes_one),
        cmocka_unit_test(what_could_be_read_two_ways_is_refused),
        cmocka_unit_test(labels_and_names_have_their_limits),
        cmocka_unit_test(a_pattern_with_no_port_grants_two_and_restricts_all),
        cmocka_unit_test(no_proxy_names_domains_ports_and_ranges),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
