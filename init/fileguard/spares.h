/* Lets a new program run beside a hidden file. The kernel opens a program by itself, so that takes
 * a Landlock rule, and no rule can be added once the app runs. So some empty, nameless files get a
 * rule at the start, and a program is copied into one of them as it is about to be run.
 *
 * When they run short they are used again. Meanwhile they wait in a folder at the top of the write
 * grant, which spares_free() removes. */
#pragma once

#include "init/fileguard/spine.h"

struct spares {
    const struct spine *spine; /* borrowed */
    struct pool *pools;        /* one for each write grant with something hidden in it */
    size_t pool_count;
    uint64_t clock;
};

/* Returns 0 or a negative errno. Free it either way. */
int spares_make(struct spares *out, const struct spine *spine, const struct ruleset *ruleset);
void spares_free(struct spares *spares);

/* `path` is a plain file that the app may both read and replace. Afterwards it is the same program
 * in a spare. Returns 0 or a negative errno: -EMFILE if every spare is in use. */
int spares_install(struct spares *spares, const char *path, const struct stat *status);

/* Call before a name is removed or replaced, so that a spare does not go with it. */
void spares_rescue(struct spares *spares, const struct stat *status);
