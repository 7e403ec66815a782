/* Work on a whole folder that an app has had its hands on. No link is ever followed. */
#pragma once

#include <sys/types.h>

void tree_remove(const char *path); /* as far as it can */

/* Gives the group g+rwX on all in `folder` that anyone may read. Returns 0 or a negative errno. */
int tree_share(int folder, gid_t group);
