/* YAML is typed by the 1.2 core schema. Each case gives a document, and the same as JSON. */
#include "policy/util/node.h"
#include "policy/util/node_yaml.h"
#include "tests/unit/unit.h"

#define REFUSED "refused"

static void reads_as(const char *yaml, const char *expected)
{
    AUTO_TEXT struct text source = { 0 }, json = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    text_puts(&source, yaml);
    AUTO_NODE struct node *root = node_parse_yaml(&source, &diags);
    if (diags.errors == 0)
        node_write(&(struct json){ .out = &json }, NULL, root);
    assert_string_equal(diags.errors ? REFUSED : json.data, expected);
}

static void nulls_and_booleans(void **state)
{
    (void)state;
    reads_as("[~, null, Null, NULL, nULL, '~']", "[null,null,null,null,\"nULL\",\"~\"]");
    reads_as("a:", "{\"a\":null}");
    reads_as("[true, True, TRUE, false, False, FALSE]", "[true,true,true,false,false,false]");
    reads_as("[yes, no, on, off, tRUE]", "[\"yes\",\"no\",\"on\",\"off\",\"tRUE\"]");
}

static void numbers(void **state)
{
    (void)state;
    reads_as("[0, -1, +2, 010, 0o10, 0x1F, 1e3, .5, 5., 1.0]", "[0,-1,2,10,8,31,1000,0.5,5,1]");
    reads_as("[.inf, -.INF, .nan]", "[null,null,null]"); /* as JSON must write them */
    reads_as("[1_0, 0b1, 1:30, 0o8, -0x1]", "[\"1_0\",\"0b1\",\"1:30\",\"0o8\",\"-0x1\"]");
    reads_as("[1.0.0, 2001-01-01, 1e, ., inf]", "[\"1.0.0\",\"2001-01-01\",\"1e\",\".\",\"inf\"]");
}

static void quotes_and_tags(void **state)
{
    (void)state;
    reads_as("['1', \"true\", !!str 2, ! 3, !!int '4']", "[\"1\",\"true\",\"2\",\"3\",4]");
    reads_as("|-\n 1", "\"1\"");
    reads_as("!!int a", REFUSED);
    reads_as("!!binary YQ==", REFUSED);
    reads_as("!include a", REFUSED);
    reads_as("!!map []", REFUSED);
}

static void aliases(void **state)
{
    (void)state;
    reads_as("[&a 1, *a, &a [2], *a]", "[1,1,[2],[2]]");
    reads_as("{&k a: *k}", "{\"a\":\"a\"}");
    reads_as("&a [*a]", REFUSED);
    reads_as("[*a, &a 1]", REFUSED);
}

static void a_maps_own_keys_win_over_merged_ones_and_earlier_over_later(void **state)
{
    (void)state;
    reads_as("{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}", "{\"a\":0,\"b\":1,\"c\":2}");
    reads_as("{'<<': 1}", "{\"<<\":1}");
    reads_as("{<<: 1}", REFUSED);
    reads_as("{<<: {}, <<: {}}", REFUSED);
}

static void keys_are_distinct_scalars(void **state)
{
    (void)state;
    reads_as("{a: 1, A: 2}", "{\"a\":1,\"A\":2}");
    reads_as("{a: 1, \"\\x61\": 2}", REFUSED);
    reads_as("{[a]: 1}", REFUSED);
    reads_as("{\"a\\0b\": 1}", REFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nulls_and_booleans),
        cmocka_unit_test(numbers),
        cmocka_unit_test(quotes_and_tags),
        cmocka_unit_test(aliases),
        cmocka_unit_test(a_maps_own_keys_win_over_merged_ones_and_earlier_over_later),
        cmocka_unit_test(keys_are_distinct_scalars),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
