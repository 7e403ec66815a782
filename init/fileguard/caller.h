/* What the file guard learns of a thread that waits in a trapped call. All of it is a hint: the app
 * can change it meanwhile, and the thread may die and leave its id to another. That is harmless,
 * because the guard does for anyone only what the app may do. Failures are negative errnos. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many bytes could be read. */
ssize_t caller_read(pid_t thread, uint64_t address, void *out, size_t size);
int caller_string(pid_t thread, uint64_t address, char out[PATH_MAX]);

/* The path of one of its descriptors, or of its working folder for AT_FDCWD. */
int caller_path_of(pid_t thread, int fd, char out[PATH_MAX]);

/* An O_PATH descriptor for the file behind one of its own. */
int caller_open(pid_t thread, int fd);

int caller_umask(pid_t thread);

/* A process that makes a Landlock sandbox of its own must not get round it through us. The mark
 * passes to its children, and none of them can take it off. */
int caller_mark(pid_t thread);
bool caller_is_marked(pid_t thread);
