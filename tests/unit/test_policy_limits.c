/* Each limit of the files that we read: at it a file is accepted, and one past it is refused. */
#include <limits.h>
#include <sys/mman.h>

#include "policy/daemons.h"
#include "policy/manifest.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"
#include "tests/unit/unit.h"

#define HEAD      "name: app\nversion: 1.0.0\n"
#define JSON_HEAD "{\"appName\": \"app\", \"writePaths\": [], \"declaredCapabilities\": "
#define MIB       (1 << 20)

static void as_manifest(const struct text *source, struct diags *diags)
{
    policy_free(manifest_parse(source, &(struct site){ .app_folder = "/app" }, diags));
}

static void as_policy(const struct text *source, struct diags *diags)
{
    policy_free(policy_parse(source, diags));
}

static void as_services(const struct text *source, struct diags *diags)
{
    struct daemons daemons = { 0 };

    daemons_parse(source, &daemons, diags);
    daemons_free(&daemons);
}

static void as_bytes(const struct text *source, struct diags *diags)
{
    (void)source;
    (void)diags;
}

/* A file is `head`, `unit` so many times, `closer` as many, and `tail`. A # becomes the count. */
static const struct limit {
    const char *name;
    void (*read)(const struct text *, struct diags *);
    size_t most;
    const char *complaint;
    const char *head, *unit, *closer, *tail;
} limits[] = {
    { "file size", as_bytes, MIB, "limit of 1 MiB", "", "\n", "", "" },
    { "name", as_manifest, 200, "limit of 200", "version: 1.0.0\nname: ", "a", "", "" },
    { "path", as_manifest, PATH_MAX - 1 - 5, "longer than any path",
      HEAD "capabilities:\n- filesystem:write:/tmp/", "a", "", "" },
    { "read path", as_policy, PATH_MAX - 1 - 1, "longer than any path",
      JSON_HEAD "[], \"readPaths\": [\"/", "a", "", "\"]}" },
    { "capabilities", as_manifest, 4096, "limit is 4096", HEAD "capabilities:\n", "- a:b:#\n", "",
      "" },
    { "declared capabilities", as_policy, 4096 - 1, "limit is 4096", JSON_HEAD "[", "\"a:b:#\",",
      "", "\"a:b:c\"]}" },
    { "rules", as_manifest, 4096, "limit is 4096", HEAD "sandbox:\n rules:\n",
      " - {effect: deny, publish: a#}\n", "", "" },
    { "nested lists", as_manifest, 32 - 1, "limit of 32", HEAD "x: ", "[", "]", "" },
    { "nested maps", as_manifest, 32 - 1, "limit of 32", HEAD "x: ", "{a: ", "}", "" },
    { "nesting by alias", as_manifest, 32 - 2, "limit of 32", HEAD "x: &x ", "[", "]",
      "\ny: [*x]" },
    { "nested JSON", as_policy, 32 - 1, "limit of 32", JSON_HEAD "[], \"[\": ", "[", "]", "}" },
    { "anchors", as_manifest, 4096, "limit of 4096", HEAD "x:\n", "- &a# a\n", "", "" },
    { "directives", as_manifest, 64, "limit of 64", "", "%TAG !a#! b\n", "", "---\n" HEAD },
    /* Ten copies and the original; the rest, with two bytes for each copy, comes to 97. */
    { "alias expansion", as_manifest, (MIB - 97) / 11, "expand past the limit", HEAD "x: &x ", "a",
      "", "\ny: [*x, *x, *x, *x, *x, *x, *x, *x, *x, *x]\n" },
    { "services", as_services, 64, "limit is 64", "services:\n", "- {name: a#, command: [a]}\n", "",
      "" },
};

static void read_with(const struct limit *limit, size_t count, struct diags *diags)
{
    AUTO_CLOSE int fd = memfd_create("file", MFD_CLOEXEC);
    AUTO_FREE char *path = xformat("/proc/self/fd/%d", fd);
    AUTO_TEXT struct text file = { 0 }, source = { 0 };
    size_t before = strcspn(limit->unit, "#");

    text_puts(&file, limit->head);
    for (size_t i = 0; i < count; i++) {
        text_add(&file, limit->unit, before);
        if (limit->unit[before])
            text_printf(&file, "%zu%s", i, limit->unit + before + 1);
    }
    for (size_t i = 0; *limit->closer && i < count; i++)
        text_puts(&file, limit->closer);
    text_puts(&file, limit->tail);
    assert_int_equal(fd_write_all(fd, file.data, file.length), 0);
    if (file_read_source(path, &source, diags))
        limit->read(&source, diags);
    diags->file = NULL;
}

static void holds_exactly(void **state)
{
    const struct limit *limit = *state;
    AUTO_DIAGS struct diags at = { 0 }, past = { 0 };

    read_with(limit, limit->most, &at);
    assert_string_equal(at.errors ? at.items[0].cause : "", "");
    read_with(limit, limit->most + 1, &past);
    assert_int_equal(past.errors, 1);
    assert_non_null(strstr(past.items[0].cause, limit->complaint));
}

static void a_billion_laughs_are_refused(void **state)
{
    AUTO_TEXT struct text source = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    (void)state;
    text_puts(&source, HEAD "a0: &a0 lol\n");
    for (int level = 1; level <= 30; level++)
        text_printf(&source, "a%d: &a%d [*a%d, *a%d]\n", level, level, level - 1, level - 1);
    as_manifest(&source, &diags);
    assert_int_equal(diags.errors, 1);
    assert_non_null(strstr(diags.items[0].cause, "expand past the limit"));
}

static void durations_run_from_a_millisecond_to_ten_years(void **state)
{
    static const char *const ttls[] = { "1ms", "0.9ms", "87600h", "315360001" };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ttls); i++) {
        AUTO_TEXT struct text source = { 0 };
        AUTO_DIAGS struct diags diags = { 0 };

        text_printf(&source, HEAD "sandbox: {ttl: %s}", ttls[i]);
        as_manifest(&source, &diags);
        assert_int_equal(diags.errors, i % 2);
    }
}

int main(void)
{
    struct CMUnitTest tests[2 + COUNT_OF(limits)] = {
        cmocka_unit_test(a_billion_laughs_are_refused),
        cmocka_unit_test(durations_run_from_a_millisecond_to_ten_years),
    };

    for (size_t i = 0; i < COUNT_OF(limits); i++)
        tests[2 + i] = (struct CMUnitTest){ .name = limits[i].name,
                                            .test_func = holds_exactly,
                                            .initial_state = (void *)&limits[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
