#include "policy/redact.h"
#include "tests/unit/unit.h"

static void assert_redacted(const char *entries, const char *named, const char *expected)
{
    AUTO_STRINGS struct strings env = { 0 }, kept = { 0 }, out = { 0 };
    AUTO_TEXT struct text joined = { 0 };

    strings_split(&env, entries, "|");
    strings_split(&kept, named, "|");
    redact_environment(&out, &env, &kept);
    strings_join(&joined, &out, "|");
    assert_string_equal(text_string(&joined), expected);
}

static void secrets_are_dropped_however_their_words_run_together(void **state)
{
    (void)state;
    assert_redacted("PGPASSWORD=1|GITHUBTOKEN=1|npm_config__authToken=1|OAUTH=1|AUTHORIZATION=1|"
                    "API_TOKENS=1|SECRETKEY=1|_KEY=1|A__KEY=1|GH_PAT=1|DB_PASS=1|MYSQL_PWD=1|"
                    "MAX_TOKEN=abc|GH_TOKENS_PER_ORG=ghp_abc|MAX_TOKENS_SECRET=1|AUTHOR_TOKEN=1|"
                    "TOKENIZER_API_KEY=1|"
                    "TOKENIZER_KEY=1|XAUTHORITY=/x|AUTHORS_PASSWORD=1|MAX_API_KEY=1|"
                    "A=pg://u:p@db|B=https://t@host/|C=a://b http://t@host|"
                    "HEADERS=authorization=Basic x|H=bearer x",
                    "", "");
}

static void harmless_words_are_kept(void **state)
{
    const char *harmless = "TOKENIZERS_PARALLELISM=false|MAX_TOKENS=4k|LLM_MAX_OUTPUT_TOKENS=1|"
                           "TOKEN_LIMIT=100|GIT_AUTHOR_NAME=A|COMMIT_AUTHOR=A|KEYMAP=us|"
                           "O=ssh://git@host/x|U=https://host/a:b@c|EMPTY=";

    (void)state;
    assert_redacted(harmless, "", harmless);
    assert_redacted("A_TOKEN=1|B_TOKEN=2", "B_TOKEN", "B_TOKEN=2");
}

static void gits_pairs_are_numbered_afresh(void **state)
{
    const char *group =
        "GIT_CONFIG_COUNT=4|GIT_CONFIG_KEY_0=http.x.extraheader|GIT_CONFIG_VALUE_0=t|"
        "GIT_CONFIG_KEY_1=credential.helper|GIT_CONFIG_VALUE_1=!echo password=t|"
        "GIT_CONFIG_KEY_2=github.token|GIT_CONFIG_VALUE_2=t|"
        "GIT_CONFIG_KEY_3=credential.helper|GIT_CONFIG_VALUE_3=|"
        "GIT_CONFIG_KEY_4=beyond.count|GIT_CONFIG_VALUE_4=t";

    (void)state;
    assert_redacted(group, "",
                    "GIT_CONFIG_KEY_0=credential.helper|GIT_CONFIG_VALUE_0=|GIT_CONFIG_COUNT=1");
    assert_redacted(group, "GIT_CONFIG_VALUE_2",
                    "GIT_CONFIG_KEY_0=github.token|GIT_CONFIG_VALUE_0=t|"
                    "GIT_CONFIG_KEY_1=credential.helper|GIT_CONFIG_VALUE_1=|GIT_CONFIG_COUNT=2");
    assert_redacted("GIT_CONFIG_COUNT=4000000000|GIT_CONFIG_KEY_0=a.b", "", "GIT_CONFIG_COUNT=0");
    assert_redacted("GIT_CONFIG_COUNT=x|GIT_CONFIG_VALUE_0=t", "", "");
}

static void gits_list_loses_only_its_secrets(void **state)
{
    (void)state;
    assert_redacted("GIT_CONFIG_PARAMETERS='a.b'='it'\\''s so' 'http.extraHeader'='X: t' 'c.d=e' "
                    "'url.https://t@host/.insteadof'='x'",
                    "", "GIT_CONFIG_PARAMETERS='a.b'='it'\\''s so' 'c.d=e'");
    assert_redacted("GIT_CONFIG_PARAMETERS='github.token=unended\\", "", "");
}

static void assert_settings(const char *source, const char *expected)
{
    AUTO_STRINGS struct strings env = { 0 };
    AUTO_TEXT struct text out = { 0 };

    strings_add(&env, "GIVEN=1");
    redact_settings(&out, source, "registry tag", &env);
    assert_string_equal(text_string(&out), expected);
}

static void only_settings_known_to_be_harmless_are_kept(void **state)
{
    (void)state;
    assert_settings(
        " ignore-scripts = \"true\" ; why\r\nsave-exact\nretries=3\ntag=next\nalways-auth=true",
        "ignore-scripts=true\nsave-exact=true\nretries=3\ntag=next\nalways-auth=true\n");
    assert_settings("_auth=t\notp=123456\npassword=1\nunknown=t\n#tag=t\nnpm_bareT0ken\n=\n\"", "");
    assert_settings("_auth=${GIVEN}\n_password=${OTHER}\nkey=${GIVEN}t", "_auth=${GIVEN}\n");
    assert_settings("[section]\ntag=t", "");
}

static void an_address_keeps_its_host_and_loses_its_tokens(void **state)
{
    (void)state;
    assert_settings("registry=https://u:p@ss@host:1/a/?key=t", "registry=https://host:1/a/\n");
    assert_settings("registry=https://host/npm-virtual-repository-2/@scope/",
                    "registry=https://host/npm-virtual-repository-2/@scope/\n");
    assert_settings("registry=https://u:pw@host/repo/@a/", "registry=https://host/repo/@a/\n");
    assert_settings("registry=\"https://u:p;w#@host/\"", "registry=https://host/\n");
    assert_settings("registry=https://u:p/w/@host/", "registry=https://host/\n");
    assert_settings("registry=https://host:8/@a/ ; t0ken", "registry=https://host:8/@a/\n");
    assert_settings("registry=https://u:pw", "registry=https://u\n");
    assert_settings("registry=http://[::1]:8/a", "registry=http://[::1]:8/a\n");
    assert_settings("registry=https://host/a/0123456789abcdef/b", "registry=https://host/a/\n");
    assert_settings("registry=https://host/xY-aaaaaaaaaaaaaa_b", "registry=https://host/\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_dropped_however_their_words_run_together),
        cmocka_unit_test(harmless_words_are_kept),
        cmocka_unit_test(gits_pairs_are_numbered_afresh),
        cmocka_unit_test(gits_list_loses_only_its_secrets),
        cmocka_unit_test(only_settings_known_to_be_harmless_are_kept),
        cmocka_unit_test(an_address_keeps_its_host_and_loses_its_tokens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
