/* Which payloads Python's json.loads() and JavaScript's JSON.parse() can read. */
#include "bus/payload.h"
#include "policy/util/text.h"
#include "tests/unit/unit.h"

static enum payload_kind classify(const char *text)
{
    return payload_classify((struct slice){ (const uint8_t *)text, strlen(text) });
}

static void assert_all(enum payload_kind kind, const char *const *texts)
{
    for (; *texts; texts++)
        if (classify(*texts) != kind)
            fail_msg("%s is of kind %d", *texts, classify(*texts));
}

static void each_payload_has_its_kind(void **state)
{
    (void)state;
    assert_all(PAYLOAD_JSON,
               (const char *[]){ "", " null\n", "-0.5E+3", "\"\\u0000\\ud800\\/\xc3\xa9\"",
                                 "{\"a\": [true, {}], \"a\": []}", NULL });
    assert_all(PAYLOAD_PYTHON_JSON, (const char *[]){ "NaN", "[1, -Infinity]", NULL });
    assert_all(PAYLOAD_OTHER, (const char *[]){ " ",
                                                "01",
                                                "1.",
                                                "-",
                                                "1e",
                                                "+1",
                                                "nul",
                                                "1 1",
                                                "[1,]",
                                                "[1",
                                                "{1: 2}",
                                                "{\"a\"}",
                                                "\"a",
                                                "\"\n\"",
                                                "\"\\x\"",
                                                "\"\\u12\"",
                                                "\"\\",
                                                "\"\xff\"",
                                                "\xef\xbb\xbf[]",
                                                "[NaN",
                                                NULL });
}

static void pythons_limits_are_kept(void **state)
{
    AUTO_TEXT struct text nested = { 0 }, digits = { 0 };

    (void)state;
    for (int i = 0; i < 2 * 901; i++)
        text_puts(&nested, i < 901 ? "[" : "]");
    for (int i = 0; i < 4301; i++)
        text_puts(&digits, "1");
    assert_true(classify(nested.data) == PAYLOAD_OTHER && classify(digits.data) == PAYLOAD_OTHER);
    text_cut(&nested, nested.length - 1);
    assert_true(classify(nested.data + 1) == PAYLOAD_JSON &&
                classify(digits.data + 1) == PAYLOAD_JSON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_payload_has_its_kind),
        cmocka_unit_test(pythons_limits_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
