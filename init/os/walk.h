/* Opens paths for a process that must not be steered. A volume outlives a boot, so an app may have
 * left a symbolic link in it for root to follow next time. We follow only links that no confined
 * process could have made or moved. */
#pragma once

#include <sys/types.h>

#include "policy/util/lists.h"

#define LINKS_MAX 40 /* the kernel's */

struct trust {
    uid_t owner;                    /* Links and folders of root and of this user are trusted, */
    const struct strings *writable; /* unless they lie within one of these. May be NULL. */
};

struct walk {
    int fd;       /* O_PATH, or -1 */
    char *real;   /* the path without links; after a failure, as far as could be told */
    char *link;   /* the untrusted link that stopped the walk */
    bool created; /* The last component was made by this walk. */
};

#define AUTO_WALK CLEANUP(walk_free)

/* These return 0 or a negative errno: -ELOOP, with `link` set, at an untrusted link. Free the walk
 * either way. `path` is absolute. walk_make() creates missing components as folders. A NULL
 * `trust` follows every link. */
int walk_open(struct walk *out, const char *path, const struct trust *trust);
int walk_make(struct walk *out, const char *path, const struct trust *trust);
void walk_free(struct walk *walk);
