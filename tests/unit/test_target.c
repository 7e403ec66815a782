/* Request paths in their forms, and GitHub's route table. NULL stands for a refusal. */
#include "policy/github.h"
#include "policy/net/target.h"
#include "tests/unit/unit.h"

static void assert_outcome(bool succeeded, const struct text *out, const char *const pair[2])
{
    if (succeeded != (pair[1] != NULL) || (succeeded && !streq(out->data, pair[1])))
        fail_msg("%s became %s", pair[0], succeeded ? out->data : "a refusal");
}

static void assert_forms(enum target_form form, const char *const pairs[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_TEXT struct text out = { 0 };

        assert_outcome(target_normalise(&out, pairs[i][0], form), &out, pairs[i]);
    }
}

static void the_canonical_form_keeps_the_meaning(void **state)
{
    static const char *const pairs[][2] = {
        { "/", "/" },
        { "//a/./b//", "/a/b/" },
        { "/a/b/..", "/a/" },
        { "/a/%2e%2E/%62%7e", "/b~" },
        { "/a%2fb%3b;c@%40", "/a%2Fb%3B;c@%40" },
        { "/\xc3\xa9\\\"", "/%C3%A9%5C%22" },
        { "/%252e%252e/a", "/%252e%252e/a" },
        { "/a?b=/../%41%26&c=%0a#d", "/a?b=/../A%26&c=%0A" },
        { "a", NULL },
        { "/..", NULL },
        { "/a/../%2e./b", NULL },
        { "/%", NULL },
        { "/%4g", NULL },
        { "/%00", NULL },
        { "/%0d%0a", NULL },
    };

    (void)state;
    assert_forms(TARGET_CANONICAL, pairs, COUNT_OF(pairs));
}

static void the_lenient_form_reads_as_a_careless_origin_does(void **state)
{
    static const char *const pairs[][2] = {
        { "/a/", "/a" },
        { "/a%2Fb%5Cc", "/a/b/c" },
        { "/a;x=1/b%3By", "/a/b" },
        { "/a/..;/b", NULL },
        { "/a%2F..%2Fb", NULL },
        { "/a;x%2Fb", NULL },
        { "/a;x/b%2Fc", "/a/b/c" },
    };

    (void)state;
    assert_forms(TARGET_LENIENT, pairs, COUNT_OF(pairs));
}

static void githubs_form_keeps_the_spelling(void **state)
{
    static const char *const pairs[][2] = {
        { "//repos/./%6f/r/?q=%2f/..", "/repos/%6f/r?q=%2f/.." },
        { "/repos/o/r/issues/%2e%2e/keys", "/repos/o/r/keys" },
        { "/repos/o/r/issues%2F..", NULL },
        { "/repos/o/r/issues%5c", NULL },
        { "/%zz", NULL },
        { "/user/../..", NULL },
    };

    (void)state;
    assert_forms(TARGET_GITHUB, pairs, COUNT_OF(pairs));
}

static void each_github_route_has_its_scope(void **state)
{
    static const char *const pairs[][2] = {
        { "/repos/o/r?a=/b", "github:read:repos" },
        { "/repos/o/r/issues/1", "github:read:issues" },
        { "/user", "github:read:user" },
        { "/user/keys/1", "github:read:user:keys" },
        { "/users/u", "github:read:users" },
        { "/users/u/repos", "github:read:users:repos" },
        { "/orgs/o", "github:read:orgs" },
        { "/orgs/o/teams/t", "github:read:orgs:teams" },
        { "/gists/1/star", "github:read:gists" },
        { "/notifications", "github:read:notifications" },
        { "/search/code", "github:read:search:code" },
        { "/search/code/x", NULL },
        { "/search", NULL },
        { "/repos/o", NULL },
        { "/users", NULL },
        { "/graphql", NULL },
        { "/", NULL },
    };
    AUTO_TEXT struct text out = { 0 };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_outcome(github_route(&out, "GET", pairs[i][0]), &out, pairs[i]);
        text_cut(&out, 0);
    }
    assert_true(github_route(&out, "HEAD", "/user") && github_route(&out, "OPTIONS", "/user"));
    assert_string_equal(out.data, "github:read:usergithub:write:user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_canonical_form_keeps_the_meaning),
        cmocka_unit_test(the_lenient_form_reads_as_a_careless_origin_does),
        cmocka_unit_test(githubs_form_keeps_the_spelling),
        cmocka_unit_test(each_github_route_has_its_scope),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
