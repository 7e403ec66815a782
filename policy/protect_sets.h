/* The named sets of sandbox.protect and --protect. */
#pragma once

#include <stdbool.h>

struct protect_set {
    const char *name;
    const char *const *entries;    /* names or patterns at the top of a write grant; NULL ends it */
    const char *const *exceptions; /* to its patterns */
    bool hides;
    bool covers_repositories; /* wherever git would find a command to run */
    bool covers_manifest;
    bool is_run_later; /* The end of a run warns of such entries in other folders. */
};

extern const char *const protect_set_names[]; /* NULL ends it */

/* NULL if there is no such set. */
const struct protect_set *protect_set_find(const char *name);
