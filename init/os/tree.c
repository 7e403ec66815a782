#include "init/os/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/util/base.h"

#define DEPTH_MAX 256

typedef void visitor(int folder, const char *name, unsigned depth, gid_t group);

/* Closes `fd`. */
static void visit_entries(int fd, unsigned depth, gid_t group, visitor *visit)
{
    DIR *folder = depth < DEPTH_MAX ? fdopendir(fd) : NULL;

    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            visit(fd, entry->d_name, depth + 1, group);
    closedir(folder);
}

bool tree_is_empty(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    size_t entries = 0;

    if (!folder)
        return false;
    take_fd(&fd);
    for (errno = 0; entries <= 2 && readdir(folder);)
        entries++;
    bool is_empty = errno == 0 && entries == 2; /* . and .. */
    closedir(folder);
    return is_empty;
}

static void remove_entry(int folder, const char *name, unsigned depth, gid_t unused)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

    if (unlinkat(folder, name, 0) == 0 || errno != EISDIR)
        return;
    /* Root may hold CAP_CHOWN and no other right to another's folder. */
    if (fchownat(folder, name, geteuid(), (gid_t)-1, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM)
        return;
    int fd = openat(folder, name, flags);
    if (fd < 0 && fchmodat(folder, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(folder, name, flags);
    if (fd >= 0) {
        fchmod(fd, 0700); /* Go's module cache, for one, is read-only. */
        visit_entries(fd, depth, unused, remove_entry);
    }
    unlinkat(folder, name, AT_REMOVEDIR);
}

void tree_remove(const char *path)
{
    remove_entry(AT_FDCWD, path, 0, 0);
}

static int share(int fd, gid_t group, mode_t extra)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;

    /* Not ours to give: a private file that an app moved here, or one with a name elsewhere. */
    if (!(status.st_mode & S_IROTH) ||
        (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || status.st_nlink > 1)))
        return -EACCES;
    mode_t mode =
        (status.st_mode & (S_ISDIR(status.st_mode) ? 07777 : 0777)) | S_IRGRP | S_IWGRP | extra;
    mode |= S_ISDIR(status.st_mode) || (status.st_mode & 0111) ? S_IXGRP : 0;
    if (status.st_gid == group && (status.st_mode & 07777) == mode)
        return 0;
    return fchown(fd, (uid_t)-1, group) < 0 || fchmod(fd, mode) < 0 ? -errno : 0;
}

static void share_entry(int folder, const char *name, unsigned depth, gid_t group)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0 && share(fd, group, 0) == 0)
        visit_entries(fd, depth, group, share_entry);
    else
        close_fd(&fd);
}

int tree_share(int folder, gid_t group)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? -errno : share(fd, group, S_ISGID);

    if (r == 0)
        visit_entries(take_fd(&fd), 0, group, share_entry);
    return r;
}
