#include "policy/daemons.h"
#include "tests/unit/unit.h"

#define AUTO_DAEMONS CLEANUP(daemons_free)

static void parse(const char *entries, struct daemons *daemons, struct diags *diags)
{
    AUTO_TEXT struct text source = { 0 };

    text_printf(&source, "services: [%s]", entries);
    daemons_parse(&source, daemons, diags);
}

static void numbers_and_booleans_in_a_command_stay_as_written(void **state)
{
    AUTO_DAEMONS struct daemons daemons = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_TEXT struct text words = { 0 };

    (void)state;
    parse("{name: a, command: [true, 1.50, 007], user: 1000}", &daemons, &diags);
    assert_int_equal(diags.count, 0);
    strings_join(&words, &daemons.items[0].command, " ");
    assert_string_equal(words.data, "true 1.50 007");
    assert_string_equal(daemons.items[0].user, "1000");
}

static void each_fault_names_its_path(void **state)
{
    static const char *const cases[][2] = {
        { "{command: [a]}", "services.0.name" },
        { "{name: a}", "services.0.command" },
        { "{name: a, command: []}", "services.0.command" },
        { "{name: a, command: sleep 5}", "services.0.command" },
        { "{name: a, command: [a, ~]}", "services.0.command.1" },
        { "{name: a, command: [a], usr: b}", "services.0.usr" },
        { "{name: a, command: [a], unless: B}", "services.0.unless" },
        { "{name: a, command: [a], env: [A=1]}", "services.0.env.0" },
        { "{name: a, command: [a], restart: no}", "services.0.restart" },
        { "{name: a, command: [a], ready: {}}", "services.0.ready" },
        { "{name: a, command: [a], ready: {file: /a, mount: /b}}", "services.0.ready" },
        { "{name: a, command: [a], ready: {file: a}}", "services.0.ready.file" },
        { "{name: a, command: [a], ready: {file: /a, timeout: 0}}", "services.0.ready.timeout" },
        { "{name: a, command: [a]}, {name: a, command: [b]}", "services.1" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_DAEMONS struct daemons daemons = { 0 };
        AUTO_DIAGS struct diags diags = { 0 };

        parse(cases[i][0], &daemons, &diags);
        assert_int_equal(diags.errors, 1);
        assert_string_equal(diags.items[0].path, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_and_booleans_in_a_command_stay_as_written),
        cmocka_unit_test(each_fault_names_its_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
