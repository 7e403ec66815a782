/* Where a path stands among the rules, the sets, and git's configuration syntax. */
#include "policy/git_config.h"
#include "policy/protect_sets.h"
#include "policy/protection.h"
#include "tests/unit/unit.h"

static void add(struct protection *protection, char *path, bool hides, const char *exception)
{
    struct path_rule rule = { path, strchr(path, '*'), .hides = hides, .origin = "test" };

    if (exception)
        strings_add(&rule.exceptions, exception);
    assert_true(protection_add(protection, &rule));
    strings_free(&rule.exceptions);
}

static int set_up(void **state)
{
    struct protection *protection = *state = xalloc(sizeof(*protection));

    strings_split(&protection->roots, "/w/p /w /scratch", " ");
    add(protection, "/w/p/.git/hooks", false, NULL);
    add(protection, "/w/p/.git/config", false, NULL);
    add(protection, "/w/p/.env.*", true, ".env.example");
    return 0;
}

static int tear_down(void **state)
{
    codec_free(protection_coder, *state);
    free_pointer(state);
    return 0;
}

static void each_path_has_its_place(void **state)
{
    static const struct {
        const char *path;
        bool is_covered, is_hidden, is_above, is_above_hidden;
        size_t depth;
    } cases[] = {
        { "/", false, false, true, true, 0 },
        { "/w/p", false, false, true, true, 2 },
        { "/w/p/.git", false, false, true, false, 3 },
        { "/w/p/.git/hooks", true, false, false, false, 3 },
        { "/w/p/.git/hooks/a/b", true, false, false, false, 3 },
        { "/w/p/.git/hook", false, false, false, false, 3 },
        { "/w/p/.git/config.lock", false, false, false, false, 3 },
        { "/w/p/.gitx/config", false, false, false, false, 2 },
        { "/w/p/.gi/config", false, false, false, false, 2 },
        { "/w/p/.env.local", true, true, false, false, 2 },
        { "/w/p/.env./x", true, true, false, false, 2 },
        { "/w/p/.env", false, false, false, false, 2 },
        { "/w/p/.env.example", false, false, false, false, 2 },
        { "/w/p/.env.example2", true, true, false, false, 2 },
        { "/w/p/src/.env.local", false, false, false, false, 2 },
        { "/w/q/.git/hooks", false, false, false, false, 1 },
        { "/scratch/x", false, false, false, false, 0 },
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct placement place = protection_place(*state, cases[i].path);

        if (!!place.write.rule != cases[i].is_covered || !!place.read.rule != cases[i].is_hidden ||
            !!place.write.below != cases[i].is_above ||
            !!place.read.below != cases[i].is_above_hidden || place.write.depth != cases[i].depth)
            fail_msg("%s", cases[i].path);
    }
}

static void other_spellings_of_a_name_are_covered(void **state)
{
    static const char *const paths[] = {
        "/W/P/.GIT/Config",
        "/w/p/.git/con\xef\xac\x81g",  /* a ligature */
        "/w/p/.git/hoo\xe2\x84\xaas",  /* the Kelvin sign */
        "/w/p/.git/hook\xc5\xbf",      /* a long s */
        "/w/p/.g\xe2\x80\x8cit/hooks", /* a non-joiner */
    };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_non_null(protection_place(*state, paths[i]).write.rule);
    assert_null(protection_place(*state, "/w/p/.git/c\xc3\xb6nfig").write.rule);
    assert_null(protection_place(*state, "/w/p/.git/config\xff").write.rule);
}

static void the_root_is_the_outermost(void **state)
{
    assert_string_equal(protection_place(*state, "/w/p/x").root, "/w");
    assert_string_equal(protection_place(*state, "/scratch").root, "/scratch");
    assert_null(protection_place(*state, "/wx").root);
}

static void a_star_is_literal_unless_the_rule_is_a_pattern(void **state)
{
    struct path_rule rule = { "/w/a*", .origin = "test" };

    assert_true(protection_add(*state, &rule));
    assert_false(protection_add(*state, &rule));
    assert_non_null(protection_place(*state, "/w/a*").write.rule);
    assert_null(protection_place(*state, "/w/ab").write.rule);
}

static void every_named_set_is_in_the_table(void **state)
{
    (void)state;
    for (const char *const *name = protect_set_names; *name; name++)
        assert_string_equal(protect_set_find(*name)->name, *name);
    assert_null(protect_set_find("Git"));
    assert_true(name_matches_any(protect_set_find("tools")->entries, "claude.MD"));
    assert_true(name_matches_any(protect_set_find("tools")->entries, "a.code-workspace"));
    assert_false(name_matches_any(protect_set_find("tools")->entries, "README.md"));
}

static void on_setting(const char *key, const char *value, void *context)
{
    text_printf(context, "%s=<%s>", key, value);
}

static void settings_are_read_as_git_reads_them(void **state)
{
    static const char *const cases[][2] = {
        { "[core]\n\thooksPath = .husky/_\n", "core.hookspath=<.husky/_>" },
        { "\xef\xbb\xbf[CORE] HooksPath=a b  # c\r\n", "core.hookspath=<a b>" },
        { "[includeIf \"gitdir:~/a]\\\"\"]\npath = \" x;\"y", "includeif.path=< x;y>" },
        { "[a]\nb = c\\\n d\\t\\\\\n; e = f\nflag\ng =\n", "a.b=<c d\t\\>a.g=<>" },
        { "[a]\n# b = c \\\nd = e", "a.d=<e>" },
        { "[a\n= x\nb = \"c\\", "a.b=<c>" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_TEXT struct text found = { 0 };

        git_config_parse(cases[i][0], on_setting, &found);
        assert_string_equal(text_string(&found), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_path_has_its_place),
        cmocka_unit_test(other_spellings_of_a_name_are_covered),
        cmocka_unit_test(the_root_is_the_outermost),
        cmocka_unit_test(a_star_is_literal_unless_the_rule_is_a_pattern),
        cmocka_unit_test(every_named_set_is_in_the_table),
        cmocka_unit_test(settings_are_read_as_git_reads_them),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
