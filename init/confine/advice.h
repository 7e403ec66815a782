/* What to do when a file's own permissions keep an app out. Advice gets followed, so none is given
 * that would break the system or take a user's files from them. */
#pragma once

#include "init/os/identity.h"

bool path_is_the_kernels(const char *path); /* as in /proc, /sys and /dev */

/* For the caller to free. It is empty if there is nothing safe to advise. */
char *advice_on_permissions(const struct identity *identity, const char *path,
                            const struct stat *status);
