#pragma once

#include <sys/types.h>

/* A file with no name, as tmpfile() makes, that belongs to `owner`. It lies in `folder`.
 * Returns a descriptor for the caller to close, or a negative errno. */
int tmpfile_open(const char *folder, uid_t owner);
