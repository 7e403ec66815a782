/* Request paths in their forms, and GitHub's route table. NULL stands for a refusal. */
#include "policy/github.h"
#include "policy/net/target.h"
#include "tests/unit/unit.h"

static void assert_outcome(bool succeeded, const struct text *out, const char *const pair[2])
{
    if (succeeded != (pair[1] != NULL) || (succeeded && !streq(out->data, pair[1])))
        fail_msg("%s became %s", pair[0], succeeded ? out->data : "a refusal");
}

static void assert_forms(unsigned habits, const char *const pairs[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_TEXT struct text out = { 0 };

        assert_outcome(target_normalise(&out, pairs[i][0], habits), &out, pairs[i]);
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

static void each_habit_reads_the_path_its_own_way(void **state)
{
    static const char path[] = "//h/a//.;p/./b%2fc\\d%5C%65;q/";
    static const struct {
        unsigned habits;
        const char *read;
    } cases[] = {
        { 0, "//h/a//.;p/./b%2Fc%5Cd%5Ce;q/" },
        { TARGET_MERGES, "/h/a/.;p/./b%2Fc%5Cd%5Ce;q/" },
        { TARGET_RESOLVES, "//h/a//.;p/b%2Fc%5Cd%5Ce;q/" },
        { TARGET_DECODES, "//h/a//.;p/./b/c/d/e;q/" },
        { TARGET_BACKSLASH, "//h/a//.;p/./b%2Fc/d%5Ce;q/" },
        { TARGET_TRIMS, "//h/a//././b%2Fc%5Cd%5Ce" },
        { TARGET_HAS_HOST, "/a//.;p/./b%2Fc%5Cd%5Ce;q/" },
        { TARGET_ALL_HABITS, "/a/b/c/d/e" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_forms(cases[i].habits, (const char *const[][2]){ { path, cases[i].read } }, 1);
}

static void a_path_is_unclear_if_the_order_of_habits_matters(void **state)
{
    static const char *const clear[] = { "/a/../b", "/a/%2e%2E/b", "/a//b;c/d%2F.e", "/a/..b//c",
                                         "/a/..?//" };
    static const char *const unclear[] = { "/a//../b",       "/a/..;/b", "/a%2F..%2Fb",
                                           "/a%2Fb/../c",    "/a\\b/..", "/a/;b/../c",
                                           "/a/%2e%2e/../b", "/a;x%2Fb", "/a%3Bx%5Cb",
                                           "/%zz",           "*" };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(clear); i++)
        if (!target_is_clear(clear[i]))
            fail_msg("%s is unclear", clear[i]);
    for (size_t i = 0; i < COUNT_OF(unclear); i++)
        if (target_is_clear(unclear[i]))
            fail_msg("%s is clear", unclear[i]);
}

static void githubs_form_keeps_the_spelling(void **state)
{
    static const char *const pairs[][2] = {
        { "//repos/./%6f/r/?q=%2f/..", "/repos/%6f/r?q=%2f/.." },
        { "/repos/o/r/issues/%2e%2e/keys", "/repos/o/r/keys" },
        { "/repos/o/r/git/ref/heads%2fa", "/repos/o/r/git/ref/heads%2fa" },
        { "/repos/o/r/issues%2F..", NULL },
        { "/repos/o/r/labels/..%2Fkeys", NULL },
        { "/repos/o/r/issues%5c", NULL },
        { "/%zz", NULL },
        { "/user/../..", NULL },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_TEXT struct text out = { 0 };

        assert_outcome(github_normalise(&out, pairs[i][0]), &out, pairs[i]);
    }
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
        { "/repositories/13", "github:read:repos" },
        { "/repositories/13/issues?page=2", "github:read:issues" },
        { "/user/583?a", "github:read:users" },
        { "/user/583/repos", "github:read:users:repos" },
        { "/organizations/9", "github:read:orgs" },
        { "/organizations/9/repos", "github:read:orgs:repos" },
        { "/organizations/9/team/5/members", "github:read:orgs:teams" },
        { "/repos/o/r/labels/area%2Fcli", "github:read:labels" },
        { "/repos/o%2Fr/keys/issues", NULL },
        { "/repos/o/r/%2Fkeys", NULL },
        { "/repositories/13%2Fkeys/issues", NULL },
        { "/repositories/o/issues", NULL },
        { "/repositories", NULL },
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
        cmocka_unit_test(each_habit_reads_the_path_its_own_way),
        cmocka_unit_test(a_path_is_unclear_if_the_order_of_habits_matters),
        cmocka_unit_test(githubs_form_keeps_the_spelling),
        cmocka_unit_test(each_github_route_has_its_scope),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
