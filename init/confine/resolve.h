/* Paths that the operator or a policy names. These refuse where init/os/walk.h returns an error. */
#pragma once

#include "init/os/walk.h"

/* Refuses, naming the link, if one stopped this walk. `purpose` is like "the write path". */
void walk_refuse_link(const struct walk *walk, const char *purpose, const char *path);

/* Opens a regular file of ours for writing, mode 0600 if new, or refuses. */
int walk_open_output(const char *path, int flags, const struct trust *trust, const char *purpose,
                     char **real);

/* walk_open() that follows every link, of a path that may be relative. */
int walk_follow(struct walk *out, const char *path);

/* Where the kernel would arrive, following every link. The end need not exist. The caller frees
 * the result, as it does the next. */
char *walk_resolve(const char *path);
char *path_absolute(const char *path);
