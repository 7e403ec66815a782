#include "policy/util/base64.h"
#include "tests/unit/unit.h"

static void every_length_of_padding_goes_there_and_back(void **state)
{
    static const char *const pairs[][2] = {
        { "", "" },
        { "f", "Zg==" },
        { "fo", "Zm8=" },
        { "foo", "Zm9v" },
        { "\xfb\xff?!", "+/8/IQ==" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_TEXT struct text plain = { 0 }, encoded = { 0 };

        assert_true(base64_decode(&plain, pairs[i][1]));
        assert_int_equal(plain.length, strlen(pairs[i][0]));
        assert_string_equal(text_string(&plain), pairs[i][0]);
        base64_encode(&encoded, &plain);
        assert_string_equal(text_string(&encoded), pairs[i][1]);
    }
}

static void malformed_text_adds_nothing(void **state)
{
    static const char *const malformed[] = { "=",    "==",   "====",  "Z===",  "Zg=",     "Zg",
                                             "Z=g=", "Zm-v", " Zm9v", "Zm9v=", "Zg==Zg==" };
    AUTO_TEXT struct text plain = { 0 };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(base64_decode(&plain, malformed[i]));
    assert_int_equal(plain.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_length_of_padding_goes_there_and_back),
        cmocka_unit_test(malformed_text_adds_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
