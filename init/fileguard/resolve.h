/* Turns a path, as another thread means it, into an absolute one with no link, . or .. in it. The
 * tree can change meanwhile, so the result is safe to use only through init/os/linkless.h. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct lookup {
    pid_t thread;     /* whom /proc/self means */
    const char *base; /* resolved already; where a relative path starts */
    const char *path;
    bool follows;    /* a link in the last segment */
    bool must_exist; /* Otherwise the last segment need not. */
};

/* Returns 0, or a negative errno if the kernel would not get there either. */
int resolve(char out[PATH_MAX], const struct lookup *lookup);

/* Where a link such as /proc/PID/cwd leads. -ENOENT if that has no name, as a pipe has none. */
int resolve_proc_link(const char *link, char out[PATH_MAX]);
