/* The files of cgroup v2. A group is named by its folder. Failure is a negative errno. */
#pragma once

#include <sys/types.h>

#include "policy/util/lists.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* NULL if groups can be made below CGROUP_ROOT without leaving the container's own, or else why
 * not. We may be in CGROUP_ROOT, or in `home` below it. */
const char *cgroup_fault(const char *home);

/* The group that we are in, for the caller to free; or NULL. */
char *cgroup_own(void);

int cgroup_write(const char *group, const char *file, const char *format, ...) PRINTF(3, 4);

/* Without the last newline, for the caller to free. NULL if it cannot be read. */
char *cgroup_read(const char *group, const char *file);

/* Whether the file has this word, such as a controller or a pid. */
bool cgroup_lists(const char *group, const char *file, const char *word);

/* The number on the line of `key`, or 0. */
uint64_t cgroup_count(const char *group, const char *file, const char *key);

/* Moves every process of one group to another. */
int cgroup_move_all(const char *from, const char *to);
