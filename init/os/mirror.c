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

    for (const char *c = folder; *c; c++)
        text_printf(&whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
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

int mirror_make(const struct mirror_entry *entry)
{
    char *everywhere[] = { "/", NULL };
    const struct trust no_link = { geteuid(), &(struct strings){ everywhere, 1 } };
    AUTO_FREE char *parent = path_parent(entry->path);
    const char *name = path_leaf(entry->path);
    AUTO_WALK struct walk folder;
    int r = walk_make(&folder, entry->kind == MIRROR_FOLDER ? entry->path : parent, &no_link);

    if (r < 0 || entry->kind == MIRROR_FOLDER)
        return r;
    if (entry->kind == MIRROR_COPY)
        return copy_if_newer(folder.fd, name, entry->original);
    if (entry->kind == MIRROR_TEXT)
        return write_anew(folder.fd, name, entry->original, strlen(entry->original));
    return symlinkat(entry->original, folder.fd, name) < 0 && errno != EEXIST ? -errno : 0;
}
