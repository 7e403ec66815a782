/* Whole files and path names. Functions return 0 or a negative errno. */
#pragma once

#include <sys/types.h>

#include "policy/util/diag.h"

#define FILE_SIZE_MAX ((size_t)1 << 20)

/* Appends up to end of file. More than `max` bytes is -EFBIG. */
int fd_read_all(int fd, size_t max, struct text *out);
int fd_write_all(int fd, const void *bytes, size_t length);

/* Regular files only (-EINVAL otherwise): a FIFO in a file's place must not hang a boot. */
int file_read(const char *path, size_t max, struct text *out);

/* Reads a file that a person wrote, without its byte-order mark, and points `diags` at it.
 * Returns false, having said why, if it is unreadable, too large, or not NUL-free UTF-8. */
bool file_read_source(const char *path, struct text *out, struct diags *diags);
bool source_check(struct text *source, struct diags *diags);

/* Readers see the old contents or the new, never a part. -1 leaves an owner as it falls. */
int file_replace(const char *path, const struct text *contents, mode_t mode, uid_t uid, gid_t gid);

/* NULL, or how a path fails to be absolute and canonical, as a phrase that follows it. */
const char *path_fault(const char *path);

/* Whether `path` is `root` or lies below it. Both are canonical. */
bool path_within(const char *path, const char *root);
bool paths_cover(const struct strings *sorted, const char *path); /* within any of them */

/* These return a string for the caller to free. */
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);

const char *path_leaf(const char *path);
