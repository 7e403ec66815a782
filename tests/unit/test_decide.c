/* The one matcher behind sandbox.rules, and what the grants say about hosts and addresses. */
#include "policy/decide.h"
#include "policy/manifest.h"
#include "policy/request_rules.h"
#include "tests/unit/unit.h"

static struct policy *policy_with(const char *capabilities, const char *sandbox)
{
    AUTO_DIAGS struct diags diags = { .file = "berth.yml" };
    AUTO_TEXT struct text source = { 0 };

    text_printf(&source, "name: app\nversion: 1.0.0\ncapabilities: [%s]\nsandbox: {%s}\n",
                capabilities, sandbox);
    struct policy *policy = manifest_parse(
        &source, &(struct site){ "/app", EGRESS_PORT, GITHUB_PORT, MESH_PORT, false }, &diags);
    assert_int_equal(diags.errors, 0);
    return policy;
}

/* Good until the next call. */
static const struct host *host(const char *authority)
{
    static struct host parsed;

    assert_null(host_parse(&parsed, authority, strlen(authority), 443));
    return &parsed;
}

static enum effect request(const struct policy *policy, const char *method, const char *target)
{
    return decide_request(policy, method, host("a.test"), target).effect;
}

static enum effect github(const struct policy *policy, const char *method, const char *target)
{
    return decide_request(policy, method, host(GITHUB_HOST), target).effect;
}

static bool dials(const struct policy *policy, const char *authority)
{
    return decide_address(policy, &host(authority)->address);
}

static void the_last_match_wins_but_grants_nothing(void **state)
{
    AUTO_POLICY struct policy *policy = policy_with(
        "'network:host:*.test:*'", "rules: [{effect: ask, host: '*'}, {effect: allow, host: 'a.*'},"
                                   "{effect: deny, host: 'a.test:22'}]");

    (void)state;
    assert_int_equal(decide_host(policy, host("b.test:8080")).effect, EFFECT_ASK);
    assert_int_equal(decide_host(policy, host("a.test")).effect, EFFECT_ALLOW);
    assert_ptr_equal(decide_host(policy, host("a.test:22")).rule, &policy->sandbox.rules[2]);
    assert_int_equal(decide_host(policy, host("a.example")).effect, EFFECT_DENY);
}

static void a_rule_binds_only_its_own_subject(void **state)
{
    AUTO_POLICY struct policy *policy = policy_with(
        "", "rules: [{effect: deny, publish: 'admin.*'}, {effect: allow, publish: admin.ping}]");

    (void)state;
    assert_int_equal(decide_subject(policy, SUBJECT_PUBLISH, "admin.stop").effect, EFFECT_DENY);
    assert_int_equal(decide_subject(policy, SUBJECT_PUBLISH, "admin.ping").effect, EFFECT_ALLOW);
    assert_int_equal(decide_subject(policy, SUBJECT_SUBSCRIBE, "admin.stop").effect, EFFECT_ALLOW);
}

static void a_denied_path_is_denied_however_an_origin_may_read_it(void **state)
{
    static const char *const denied[] = {
        "/keys",       "/keys/",       "/keys?a",      "/keys;a", "/%6beys", "/a%2F..%2Fkeys",
        "/u/@me",      "/u/%40me",     "/a%2F..%2F..", "//keys",  "/./keys", "/a/../keys",
        "//host/keys", "/\\host/keys", "/;a/keys",     "/u\\@me"
    };
    AUTO_POLICY struct policy *policy =
        policy_with("", "rules: [{effect: deny, request: 'P* a.test/keys'},"
                        "{effect: deny, request: '* a.test/u/%40me'}]");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(denied); i++)
        if (request(policy, "PUT", denied[i]) != EFFECT_DENY)
            fail_msg("%s passed", denied[i]);
    assert_int_equal(request(policy, "GET", "/keys"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "PUT", "/keys2"), EFFECT_ALLOW);
}

static void an_allowed_path_opens_no_other(void **state)
{
    AUTO_POLICY struct policy *policy =
        policy_with("", "rules: [{effect: deny, request: '*'},"
                        "{effect: allow, request: 'GET *.test/public/*'},"
                        "{effect: allow, request: 'GET a.test/*.css'},"
                        "{effect: allow, request: 'GET a.test/find?q=*'}]");

    (void)state;
    assert_int_equal(request(policy, "GET", "/public/"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", "/public/a%2Fb?c"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", "/find?q=a"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", "/find"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/public/..%2Fadmin"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/admin/a.test/public/"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/public//a/./b"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", "/public/a/../b"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", "/public/../admin"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/admin/../public/a"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "//public/a"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/admin?.css"), EFFECT_DENY);
    assert_int_equal(request(policy, "GET", "/admin;.css"), EFFECT_DENY);
}

static void a_long_path_may_have_only_a_few_readings(void **state)
{
    AUTO_POLICY struct policy *policy =
        policy_with("", "rules: [{effect: deny, request: 'PUT *'}]");
    AUTO_FREE char *plain = xformat("/%060000d", 0), *odd = xformat("//./\\%04000d", 0),
                   *both = xformat("//./\\%04100d", 0);

    (void)state;
    assert_int_equal(request(policy, "GET", plain), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", odd), EFFECT_ALLOW);
    assert_int_equal(request(policy, "GET", both), EFFECT_DENY);
}

static void a_pattern_with_two_slashes_covers_both_spellings(void **state)
{
    AUTO_POLICY struct policy *policy = policy_with(
        "", "rules: [{effect: deny, request: '*'}, {effect: allow, request: 'PUT a.test/a//b/*'}]");

    (void)state;
    assert_int_equal(request(policy, "PUT", "/a//b/c"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "PUT", "/a/b/c"), EFFECT_ALLOW);
    assert_int_equal(request(policy, "PUT", "/a///b/c"), EFFECT_DENY);
}

static void a_number_gets_round_no_rule_about_a_name_on_github(void **state)
{
    AUTO_POLICY struct policy *policy =
        policy_with("'github:read:*'", "rules: [{effect: deny, request: 'DELETE */repos/*'},"
                                       "{effect: deny, request: '* */repos/o/secret/contents/*'},"
                                       "{effect: ask, request: '* */repos/*/*/keys'},"
                                       "{effect: deny, request: '* */orgs/o/teams/admins*'},"
                                       "{effect: allow, request: 'GET */repositories/7/*'}]");

    (void)state;
    assert_int_equal(github(policy, "GET", "/repositories/13/issues?page=2"), EFFECT_ALLOW);
    assert_int_equal(github(policy, "DELETE", "/repositories/13"), EFFECT_DENY);
    assert_int_equal(github(policy, "GET", "/repositories/13/contents/a"), EFFECT_DENY);
    assert_int_equal(github(policy, "GET", "/repositories/13/%63ontents/a"), EFFECT_DENY);
    assert_int_equal(github(policy, "GET", "/repositories/13/keys"), EFFECT_ASK);
    assert_int_equal(github(policy, "GET", "/repositories/7/contents/a"), EFFECT_ALLOW);
    assert_int_equal(github(policy, "GET", "/organizations/9/team/5/repos"), EFFECT_DENY);
    assert_int_equal(github(policy, "GET", "/organizations/9/repos"), EFFECT_ALLOW);
}

static void a_number_is_opened_only_by_a_rule_that_covers_every_name(void **state)
{
    AUTO_POLICY struct policy *policy =
        policy_with("'github:read:*'", "rules: [{effect: deny, request: '*'},"
                                       "{effect: allow, request: '* */repos/o/r/*'},"
                                       "{effect: ask, request: '* */repos/o/other/*'},"
                                       "{effect: allow, request: 'GET */users/*/repos'}]");

    (void)state;
    assert_int_equal(github(policy, "GET", "/repositories/13/issues"), EFFECT_DENY);
    assert_int_equal(github(policy, "GET", "/user/583/repos"), EFFECT_ALLOW);
}

static void a_private_range_never_opens_a_forbidden_address(void **state)
{
    AUTO_POLICY struct policy *ipv4 = policy_with("'network:private:0.0.0.0/0'", "");
    AUTO_POLICY struct policy *ipv6 = policy_with("'network:private:::/0'", "");

    (void)state;
    assert_true(dials(ipv4, "10.0.0.1") && dials(ipv6, "[fd00::1]") && dials(ipv6, "11.0.0.1"));
    assert_false(dials(ipv6, "10.0.0.1") || dials(ipv4, "[fd00::1]"));
    assert_false(dials(ipv4, "169.254.169.254") || dials(ipv4, "100.100.100.200"));
    assert_false(dials(ipv6, "[fe80::1]") || dials(ipv6, "[64:ff9b::169.254.169.254]"));
}

static void only_named_hosts_are_inspected(void **state)
{
    AUTO_POLICY struct policy *policy =
        policy_with("'network:host:*:*', 'github:read:user'",
                    "credentials: {KEY: [key.test, 'port.test:443']},"
                    "rules: [{effect: deny, request: 'PUT rule.test'}, {effect: ask, host: '*'}]");

    (void)state;
    assert_true(host_is_inspected(policy, host(GITHUB_HOST)));
    assert_true(host_is_inspected(policy, host("key.test:8443")));
    assert_true(host_is_inspected(policy, host("rule.test:22")));
    assert_false(host_is_inspected(policy, host("key.test:22")));
    assert_false(host_is_inspected(policy, host("port.test:5432")));
    assert_false(host_is_inspected(policy, host("other.test")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_match_wins_but_grants_nothing),
        cmocka_unit_test(a_rule_binds_only_its_own_subject),
        cmocka_unit_test(a_denied_path_is_denied_however_an_origin_may_read_it),
        cmocka_unit_test(an_allowed_path_opens_no_other),
        cmocka_unit_test(a_long_path_may_have_only_a_few_readings),
        cmocka_unit_test(a_pattern_with_two_slashes_covers_both_spellings),
        cmocka_unit_test(a_number_gets_round_no_rule_about_a_name_on_github),
        cmocka_unit_test(a_number_is_opened_only_by_a_rule_that_covers_every_name),
        cmocka_unit_test(a_private_range_never_opens_a_forbidden_address),
        cmocka_unit_test(only_named_hosts_are_inspected),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
