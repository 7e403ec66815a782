/* How a capability matches, and the network class that a set of them gives. */
#include "policy/kinds.h"
#include "policy/load.h"
#include "tests/unit/unit.h"

static const struct site site = { "/app", EGRESS_PORT, GITHUB_PORT, MESH_PORT, false };

static bool covers(const char *granted, const char *request)
{
    struct capability capability;

    assert_true(capability_parse(&capability, granted));
    bool matches = capability_matches(&capability, request);
    capability_free(&capability);
    return matches;
}

static void a_star_is_any_run_and_all_else_is_literal(void **state)
{
    (void)state;
    assert_true(covers("a:b:*.example.com", "a:b:x.y/z.example.com"));
    assert_true(covers("a:b:x*y*", "a:b:xy"));
    assert_true(covers("a:b:c:*", "a:b:c:d:e"));
    assert_false(covers("a:b:*.example.com", "a:b:example.com"));
    assert_false(covers("a:b:*.example.com", "a:b:a.example.com.test"));
    assert_false(covers("a:b:a.c", "a:b:abc"));
    assert_false(covers("a:b:ab?", "a:b:a"));
    assert_false(covers("a:b:repos", "a:b:Repos"));
    assert_false(covers("a:b:*", "a:bb:c"));
}

static void is_in_class(const char *capabilities, const char *class)
{
    AUTO_STRINGS struct strings grants = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    strings_split(&grants, capabilities, " ");
    AUTO_POLICY struct policy *policy = policy_load(NULL, NULL, &grants, &site, &diags);
    assert_non_null(policy);
    assert_string_equal(network_class_names[policy_network_class(policy, &site)], class);
}

static void the_widest_grant_sets_the_network_class(void **state)
{
    (void)state;
    is_in_class("", "none");
    is_in_class("network:bind:80 terminal:attach:* network:private:10.0.0.0/8", "none");
    is_in_class("network:connect:0 network:host:https://example.com", "none");
    is_in_class("network:host:example.com", "brokered");
    is_in_class("browser:navigate:*", "brokered");
    is_in_class("github:read:repos", "brokered");
    is_in_class("network:localhost:*", "brokered");
    is_in_class("network:connect:8090 network:connect:8092", "brokered");
    is_in_class("network:host:example.com network:connect:443", "ports");
    is_in_class("network:peer:*", "ports");
    is_in_class("network:connect:* network:connect:443", "open");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_is_any_run_and_all_else_is_literal),
        cmocka_unit_test(the_widest_grant_sets_the_network_class),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
