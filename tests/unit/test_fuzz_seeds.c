/* Replays every fuzz seed, and each of its beginnings, without libFuzzer. Run it from the top. */
#include <glob.h>

#include "policy/util/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

#define CUTS 64

/* The copy has the exact size, so that ASan sees a read past its end. */
static void run_on(const struct fuzz_target *target, const char *bytes, size_t size)
{
    AUTO_FREE uint8_t *copy = xalloc(size);

    target->run(memcpy(copy, bytes, size), size);
}

static void seeds_keep_every_promise(void **state)
{
    const struct fuzz_target *target = *state;
    AUTO_FREE char *pattern = xformat("tests/fuzz/seeds/%s/*", target->name);
    glob_t seeds;

    assert_int_equal(glob(pattern, 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        AUTO_TEXT struct text seed = { 0 };

        assert_int_equal(file_read(seeds.gl_pathv[i], FILE_SIZE_MAX, &seed), 0);
        for (size_t cut = 0; cut <= CUTS; cut++)
            run_on(target, text_string(&seed), seed.length * cut / CUTS);
    }
    globfree(&seeds);
}

int main(void)
{
    struct CMUnitTest tests[FUZZ_TARGET_COUNT];

    for (size_t i = 0; i < FUZZ_TARGET_COUNT; i++)
        tests[i] = (struct CMUnitTest){ .name = fuzz_targets[i].name,
                                        .test_func = seeds_keep_every_promise,
                                        .initial_state = (void *)&fuzz_targets[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
