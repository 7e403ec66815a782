/* Opening and walking paths without following any link, so that what is reached is what was named,
 * whatever an app does to the tree meanwhile. */
#pragma once

#include <sys/types.h>

/* Returns a close-on-exec descriptor or a negative errno: -ELOOP if there is a link on the way.
 * With O_PATH and O_NOFOLLOW, the last segment may be one. `mode` is 0 unless a file is made. */
int linkless_open(const char *path, int flags, mode_t mode);

/* The folder that holds an absolute path, as an O_PATH descriptor; or a negative errno. */
int linkless_open_parent(const char *path);

struct visit {
    const char *path;
    int folder; /* with `name`, for the *at() calls */
    const char *name;
    mode_t type; /* S_IFDIR and the like */
    int error; /* It cannot be examined; or it is a folder, just visited, that cannot be listed. */
};

enum visit_next {
    VISIT_ENTER,
    VISIT_SKIP, /* what is in this folder */
    VISIT_STOP,
};

typedef enum visit_next visitor_fn(const struct visit *visit, void *context);

/* Visits `path`, if it exists, and all below it: each folder before what it holds. */
void linkless_visit(const char *path, visitor_fn *visitor, void *context);
