/* libFuzzer's entry points. FUZZ_TARGET names the target. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");

    (void)argc, (void)argv;
    for (size_t i = 0; name && i < FUZZ_TARGET_COUNT; i++)
        if (streq(fuzz_targets[i].name, name))
            target = &fuzz_targets[i];
    HOLDS(target);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run(data, size);
    return 0;
}
