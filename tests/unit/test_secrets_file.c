#include "policy/secrets.h"
#include "tests/unit/unit.h"

/* `expected` has the entries with | between them. */
static void reads_with_warnings(const char *file, const char *expected, size_t warnings)
{
    AUTO_TEXT struct text source = { 0 }, joined = { 0 };
    AUTO_STRINGS struct strings entries = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    text_puts(&source, file);
    secrets_parse(&source, &entries, &diags);
    strings_join(&joined, &entries, "|");
    assert_int_equal(diags.count, warnings);
    assert_int_equal(diags.errors, 0);
    assert_string_equal(text_string(&joined), expected);
}

static void reads_as(const char *file, const char *expected)
{
    reads_with_warnings(file, expected, 0);
}

static void is_refused(const char *third_line, const char *cause)
{
    AUTO_STRINGS struct strings entries = { 0 };
    AUTO_TEXT struct text source = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    text_printf(&source, "A='one\ntwo'\n%s\nB=1\n", third_line);
    secrets_parse(&source, &entries, &diags);
    assert_int_equal(diags.errors, 1);
    assert_int_equal(diags.items[0].line, 3);
    assert_non_null(strstr(diags.items[0].cause, cause));
    assert_null(strstr(diags.items[0].cause, "hunter2"));
}

static void berths_form_is_literal(void **state)
{
    (void)state;
    reads_as("# one\n# two\nexport A='it'\\''s'\nexport B=''\n", "A=it's|B=");
    reads_as("export A='$x `y` \\ # \"'\n", "A=$x `y` \\ # \"");
    reads_as("export A='one\r\nexport B=two\n'\n", "A=one\r\nexport B=two\n");
}

static void forms_written_by_hand_read_as_in_a_shell(void **state)
{
    (void)state;
    reads_as("", "");
    reads_as("A=a=b#c # note\n\n\texport\tB=\nexport=1", "A=a=b#c|B=|export=1");
    reads_with_warnings("A=a\\ b\"c \\\" \\$ \\n\\\nd\"'e'", "A=a bc \" $ \\nde", 1);
}

static void a_value_that_loses_characters_by_surprise_is_warned_of(void **state)
{
    (void)state;
    reads_with_warnings("K={\"a\":\"b\"}\nL=1\nM=C:\\Users\\me", "K={a:b}|L=1|M=C:Usersme", 2);
    reads_with_warnings("K=['a']", "K=[a]", 1);
    reads_as("K='{\"a\":\"b\"}'\nL=a\\ b\\$\nM='a'\"'\"'b'", "K={\"a\":\"b\"}|L=a b$|M=a'b");
}

static void a_crlf_file_gives_the_same_values(void **state)
{
    (void)state;
    reads_as("# note\r\nA=a\r\nB='one\r\ntwo'\r\nC=\"a\\\r\nb\"\r\n", "A=a|B=one\ntwo|C=ab");
}

static void faults_give_the_line_and_none_of_its_text(void **state)
{
    (void)state;
    is_refused("hunter2", "not NAME=value");
    is_refused("K = hunter2", "not NAME=value");
    is_refused("1K=hunter2", "not NAME=value");
    is_refused("K=hunter2 more", "text follows");
    is_refused("K='hunter2", "never closed");
    is_refused("K=$(hunter2)", "would expand");
    is_refused("K=\"`hunter2`\"", "would expand");
    is_refused("K=hunter2\\", "backslash");
    is_refused("K=\u201chunter2\u201d", "curly quote");
    is_refused("K=hunter2\rL=2", "carriage return");
    is_refused("# note\rK=hunter2", "carriage return");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(berths_form_is_literal),
        cmocka_unit_test(forms_written_by_hand_read_as_in_a_shell),
        cmocka_unit_test(a_value_that_loses_characters_by_surprise_is_warned_of),
        cmocka_unit_test(a_crlf_file_gives_the_same_values),
        cmocka_unit_test(faults_give_the_line_and_none_of_its_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
