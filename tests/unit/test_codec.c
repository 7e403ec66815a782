/* One coder writes, reads and frees a struct. */
#include "policy/util/codec.h"
#include "policy/util/node_json.h"
#include "tests/unit/unit.h"

#define WHOLE                                                                                      \
    "{\"formatVersion\":2,\"on\":true,\"name\":\"\\u00ff\\n\",\"note\":null,\"words\":[\"a\"],"    \
    "\"ports\":[80],\"first\":{\"size\":0},\"rest\":[{\"size\":9}]}"

struct part {
    int size;
};

struct sample {
    int version;
    bool on;
    char *name, *note;
    struct strings words;
    struct ports ports;
    struct part first, *rest;
    size_t rest_count;
};

static void code_part(struct codec *codec, void *value)
{
    struct part *part = value;

    CODEC_NUMBER(codec, "size", part->size, 0, 9);
}

static void code_sample(struct codec *codec, void *value)
{
    struct sample *sample = value;

    sample->version = codec_version(codec, 2);
    codec_bool(codec, "on", &sample->on);
    codec_string(codec, "name", &sample->name);
    codec_optional(codec, "note", &sample->note);
    codec_strings(codec, "words", &sample->words);
    codec_ports(codec, "ports", &sample->ports);
    codec_map(codec, "first", code_part, &sample->first);
    CODEC_LIST(codec, "rest", sample->rest, sample->rest_count, code_part);
}

/* Reads WHOLE with one piece of its text replaced. */
static const char *read_changed(struct sample *out, const char *from, const char *to)
{
    const char *whole = WHOLE, *at = strstr(whole, from);
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_TEXT struct text source = { 0 };

    assert_non_null(at);
    text_printf(&source, "%.*s%s%s", (int)(at - whole), whole, to, at + strlen(from));
    AUTO_NODE struct node *root = node_parse_json(&source, &diags);
    assert_int_equal(diags.errors, 0);
    return codec_read(root, code_sample, out);
}

static void what_is_read_is_written_back_the_same(void **state)
{
    AUTO_TEXT struct text written = { 0 };
    struct sample sample = { 0 };

    (void)state;
    assert_null(read_changed(&sample, "", ""));
    assert_string_equal(sample.name, "\xff\n");
    assert_true(sample.on && !sample.note && sample.rest_count == 1 && sample.rest[0].size == 9);
    codec_write(&(struct json){ .out = &written }, NULL, code_sample, &sample);
    assert_string_equal(written.data, WHOLE);
    codec_free(code_sample, &sample);
}

static void an_absent_version_is_the_first(void **state)
{
    struct sample sample = { 0 };

    (void)state;
    assert_null(read_changed(&sample, VERSION_KEY, "other"));
    assert_int_equal(sample.version, 1);
    codec_free(code_sample, &sample);
}

static void a_missing_or_wrong_key_is_named(void **state)
{
    static const char *const cases[][3] = {
        { "\"on\"", "\"x\"", "on" },
        { "\"name\"", "\"x\"", "name" },
        { "\"note\"", "\"x\"", "note" },
        { "\"words\"", "\"x\"", "words" },
        { "\"ports\"", "\"x\"", "ports" },
        { "\"first\"", "\"x\"", "first" },
        { "\"rest\"", "\"x\"", "rest" },
        { "\"size\"", "\"x\"", "size" },
        { ":2", ":3", VERSION_KEY },
        { ":2", ":0", VERSION_KEY },
        { "true", "1", "on" },
        { "null", "1", "note" },
        { "[\"a\"]", "[1]", "words" },
        { ":9", ":10", "size" },
        { ":0}", ":-1}", "size" },
        { "{\"size\":9}", "9", "size" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sample sample = { 0 };
        const char *fault = read_changed(&sample, cases[i][0], cases[i][1]);

        assert_string_equal(fault ? fault : "no fault", cases[i][2]);
        codec_free(code_sample, &sample);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_read_is_written_back_the_same),
        cmocka_unit_test(an_absent_version_is_the_first),
        cmocka_unit_test(a_missing_or_wrong_key_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
