/* What is mounted where, as /proc tells it. Without /proc, nothing is known to be. Failure is
 * a negative errno. */
#pragma once

#include "policy/util/lists.h"

int is_mount_point(const char *path); /* 1 or 0 */

/* Adds the other paths at which mounts show `path` or a part of it. `path` has no links in it. With
 * `covered`, what is meant is the file that lies beneath the mount on `path`. */
int mount_aliases(struct strings *out, const char *path, bool covered);

/* Adds what `path` would be called under each other mount of a folder above it. Those names need
 * not exist, or lead to the same file. */
int mount_aliases_above(struct strings *out, const char *path);
