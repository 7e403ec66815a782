#include "init/os/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/os/walk.h"
#include "policy/util/file.h"

#define COPY_SIZE_MAX (16 * FILE_SIZE_MAX)

void mirror_match(struct strings *out, const char *folder, const char *pattern)
{
    AUTO_TEXT struct text whole = { 0 };
    glob_t matches;

    for (const char *c = folder; *c; c++) {
        if (strchr("*?[\\", *c))
            text_puts(&whole, "\\");
        text_add(&whole, c, 1);
    }
    text_printf(&whole, "/%s", pattern);
    if (glob(whole.data, GLOB_NOSORT, NULL, &matches) != 0)
        return;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        strings_add(out, matches.gl_pathv[i] + strlen(folder) + strlen("/"));
    globfree(&matches);
}

static int write_anew(int folder, const char *name, const char *bytes, size_t length)
{
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return -errno;
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd_write_all(fd, bytes, length);
}

static int copy_if_newer(int folder, const char *name, const char *original)
{
    AUTO_TEXT struct text contents = { 0 };
    struct stat old, new;

    if (stat(original, &old) < 0)
        return -errno;
    if (fstatat(folder, name, &new, AT_SYMLINK_NOFOLLOW) == 0 && new.st_mtime > old.st_mtime)
        return 0;
    int r = file_read(original, COPY_SIZE_MAX, &contents);
    return r < 0 ? r : write_anew(folder, name, contents.data, contents.length);
}

static int walk_without_links(struct walk *out, const char *path, bool makes)
{
    char *everywhere[] = { "/", NULL };
    const struct trust trust = { geteuid(), &(struct strings){ everywhere, 1 } };

    return makes ? walk_make(out, path, &trust) : walk_open(out, path, &trust);
}

int mirror_make(const struct mirror_entry *entry)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    const char *name = path_leaf(entry->path);
    AUTO_WALK struct walk folder;
    int r = walk_without_links(&folder, entry->kind == MIRROR_FOLDER ? entry->path : parent, true);

    if (r < 0 || entry->kind == MIRROR_FOLDER)
        return r;
    if (entry->kind == MIRROR_COPY)
        return copy_if_newer(folder.fd, name, entry->original);
    if (entry->kind == MIRROR_TEXT)
        return write_anew(folder.fd, name, entry->original, strlen(entry->original));
    return symlinkat(entry->original, folder.fd, name) < 0 && errno != EEXIST ? -errno : 0;
}

int mirror_substitute(const struct substitution *substitution)
{
    AUTO_FREE char *parent = path_parent(substitution->path);
    AUTO_TEXT struct text before = { 0 }, after = { 0 };
    AUTO_WALK struct walk folder;
    struct stat status;
    int r = walk_without_links(&folder, parent, false);

    if (r < 0)
        return r;
    AUTO_CLOSE int fd = openat(folder.fd, path_leaf(substitution->path),
                               O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1)
        return -EINVAL;
    r = fd_read_all(fd, COPY_SIZE_MAX, &before);
    const char *found = strstr(text_string(&before), substitution->old);
    if (r < 0 || !found)
        return r;
    text_add(&after, before.data, (size_t)(found - before.data));
    text_printf(&after, "%s%s", substitution->new, found + strlen(substitution->old));
    if (lseek(fd, 0, SEEK_SET) < 0 || (r = fd_write_all(fd, after.data, after.length)) < 0)
        return r < 0 ? r : -errno;
    return ftruncate(fd, (off_t)after.length) < 0 ? -errno : 0;
}
