/* Where a contained command's tools keep their files. What they write goes to private folders, and
 * what the user has installed is still found there. */
#pragma once

#include "init/confine/boundary.h"
#include "init/os/mirror.h"

struct cache_request {
    const struct boundary *boundary; /* with all its grants and hidden paths */
    const struct strings *command;
    const struct strings *named; /* variables that are to be left as they are */
    const char *scratch;         /* the private folder */
    const char *kept;            /* the real path of --cache, or NULL */
    bool may_mount;              /* if the system allows it */
};

struct caches {
    struct mirror_entry *entries; /* for set-up to make */
    size_t entry_count;
    struct cover *covers; /* private folders to mount over the user's */
    size_t cover_count;
    struct substitution record; /* for as long as the command runs; its path may be NULL */
};

/* Points the variables of `env` at the private folders. The result lives as long as the process. */
struct caches caches_plan(struct strings *env, const struct cache_request *request);
