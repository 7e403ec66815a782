/* Work on a whole folder that an app has had its hands on. No link is ever followed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool tree_is_empty(const char *path); /* false too if it is no folder that we can list */
void tree_remove(const char *path);   /* at any depth, as far as it can */

/* Gives the group g+rwX on all in `folder` that anyone may read. Returns 0 or a negative errno. */
int tree_share(int folder, gid_t group);
