/* The name in a TLS ClientHello, however the hello is cut into records and reads. */
#include "init/broker/hello.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define NAME           "\0\0\0\13\0\11\0\0\6A.test"
#define OTHER          "\0\53\0\3\2\3\4"
#define ONE_RECORD     16384

static struct host name;

static void add_number(struct text *out, size_t number, size_t size)
{
    while (size--)
        text_add(out, &(uint8_t){ (uint8_t)(number >> 8 * size) }, 1);
}

static struct text hello_with(const char *extensions, size_t length, size_t record_size,
                              uint8_t version)
{
    static const char start[] = "\3\3"
                                "thirty-two bytes that are random"
                                "\0\0\2\23\1\1\0";
    AUTO_TEXT struct text message = { 0 };
    struct text records = { 0 };

    add_number(&message, 1, 1);
    add_number(&message, sizeof(start) - 1 + 2 + length, 3);
    text_add(&message, BYTES(start));
    add_number(&message, length, 2);
    text_add(&message, extensions, length);
    for (size_t at = 0; at < message.length; at += record_size) {
        size_t size = smaller(record_size, message.length - at);

        text_add(&records, (uint8_t[]){ 22, version, 1 }, 3);
        add_number(&records, size, 2);
        text_add(&records, message.data + at, size);
    }
    return records;
}

static enum hello parse(const char *bytes, size_t length, uint16_t port)
{
    return hello_parse((const uint8_t *)bytes, length, port, &name);
}

static enum hello parse_with(const char *extensions, size_t length)
{
    AUTO_TEXT struct text hello = hello_with(extensions, length, ONE_RECORD, 3);

    return parse(hello.data, hello.length, 443);
}

static void nothing_is_decided_before_the_last_byte(void **state)
{
    (void)state;
    for (size_t record_size = 1; record_size < 80; record_size++) {
        AUTO_TEXT struct text hello = hello_with(BYTES(OTHER NAME OTHER), record_size, 3);

        for (size_t length = 0; length < hello.length; length++)
            assert_int_equal(parse(hello.data, length, 8443), HELLO_INCOMPLETE);
        assert_int_equal(parse(hello.data, hello.length, 8443), HELLO_NAMED);
        assert_string_equal(name.name, "a.test");
        assert_int_equal(name.port, 8443);
    }
}

static void there_is_one_valid_name_or_none(void **state)
{
    (void)state;
    assert_int_equal(parse_with(BYTES(OTHER)), HELLO_UNNAMED);
    assert_int_equal(parse_with(BYTES(NAME NAME)), HELLO_MALFORMED);
    assert_int_equal(parse_with(BYTES("\0\0\0\12\0\10\0\0\1a\0\0\1b")), HELLO_MALFORMED);
    assert_int_equal(parse_with(BYTES("\0\0\0\10\0\6\0\0\3a\0b")), HELLO_MALFORMED);
    assert_int_equal(parse_with(BYTES(NAME "\0\53\0\3\2")), HELLO_MALFORMED);
}

static void an_odd_record_version_hides_nothing(void **state)
{
    (void)state;
    for (size_t record_size = 1; record_size < 80; record_size++) {
        AUTO_TEXT struct text hello = hello_with(BYTES(NAME), record_size, 0);

        assert_int_equal(parse(hello.data, hello.length, 443), HELLO_NAMED);
        assert_int_equal(parse(hello.data, hello.length, 8443), HELLO_NAMED);
    }
}

static void no_other_record_may_come_first(void **state)
{
    (void)state;
    assert_int_equal(parse(BYTES("\25\3\3\0\2\1\132"), 8443), HELLO_MALFORMED);
    assert_int_equal(parse(BYTES("\25\0\0\0\2\1\132\26\3\1"), 8443), HELLO_MALFORMED);
    assert_int_equal(parse(BYTES("\26\3\3\0\0"), 443), HELLO_MALFORMED);
    assert_int_equal(parse(BYTES("\26\3\3\0\4\1\1\0\0"), 443), HELLO_MALFORMED);
}

static void other_protocols_pass(void **state)
{
    (void)state;
    assert_int_equal(parse(BYTES("S"), 443), HELLO_NOT_TLS);
    assert_int_equal(parse(BYTES("\0\0\0\10\4\322\26\57"), 5432), HELLO_NOT_TLS);

    /* MySQL's packets start with their length, which may be that of a record's type. */
    assert_int_equal(parse(BYTES("\26\0\0\0\3SELECT 1"), 3306), HELLO_NOT_TLS);
    assert_int_equal(parse(BYTES("\26\1\0\1\205\246\377\1\0\0\0\1"), 3306), HELLO_NOT_TLS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_decided_before_the_last_byte),
        cmocka_unit_test(there_is_one_valid_name_or_none),
        cmocka_unit_test(an_odd_record_version_hides_nothing),
        cmocka_unit_test(no_other_record_may_come_first),
        cmocka_unit_test(other_protocols_pass),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
