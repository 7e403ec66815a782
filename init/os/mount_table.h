/* What is mounted where, as /proc tells it. Without /proc, nothing is known to be. Failure is
 * a negative errno. */
#pragma once

#include "policy/util/lists.h"

int is_mount_point(const char *path); /* 1 or 0 */

/* Adds the other paths at which mounts show `path` or a part of it. `path` has no links in it. With
 * `covered`, what is meant is the file that lies beneath the mount on `path`. */
int mount_aliases(struct strings *out, const char *path, bool covered);
