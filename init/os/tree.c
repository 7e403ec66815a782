#include "init/os/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/util/base.h"

#define DEPTH_MAX      256
#define HOIST_DEPTH    4 /* Each level holds a descriptor. */
#define HOISTED_FORMAT ".removing.%lu"
#define HOISTED_SIZE   32

typedef void visitor(int folder, const char *name, unsigned depth, void *context);

/* Closes `fd`. */
static void visit_entries(int fd, unsigned depth, void *context, visitor *visit)
{
    DIR *folder = fdopendir(fd);

    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            visit(fd, entry->d_name, depth + 1, context);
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

/* A folder that lies too deep is moved up to the top, and removed from there. Climbing back by ".."
 * would take as few descriptors, but would lead elsewhere if the folder were moved meanwhile. */
struct removal {
    int top;
    unsigned long hoisted;
};

static int open_to_empty(int folder, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

    /* Root may hold CAP_CHOWN and no other right to another's folder. */
    if (fchownat(folder, name, geteuid(), (gid_t)-1, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM)
        return -1;
    int fd = openat(folder, name, flags);
    if (fd < 0 && fchmodat(folder, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(folder, name, flags);
    if (fd >= 0)
        fchmod(fd, 0700); /* Go's module cache, for one, is read-only. */
    return fd;
}

static bool hoist(int folder, const char *name, struct removal *removal)
{
    char hoisted[HOISTED_SIZE];
    int r;

    do {
        snprintf(hoisted, sizeof(hoisted), HOISTED_FORMAT, removal->hoisted++);
        r = renameat(folder, name, removal->top, hoisted);
    } while (r < 0 && (errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR));
    return r == 0;
}

static void remove_entry(int folder, const char *name, unsigned depth, void *removal)
{
    if (unlinkat(folder, name, 0) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int fd = open_to_empty(folder, name);

    /* Where it cannot be moved, as on a full disk, descriptors have to do. */
    if (fd >= 0 && depth >= HOIST_DEPTH && hoist(folder, name, removal))
        return;
    if (fd >= 0 && depth < DEPTH_MAX)
        visit_entries(take_fd(&fd), depth, removal, remove_entry);
    unlinkat(folder, name, AT_REMOVEDIR);
}

void tree_remove(const char *path)
{
    if (unlink(path) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int top = open_to_empty(AT_FDCWD, path);
    struct removal removal = { .top = top };

    visit_entries(fcntl(top, F_DUPFD_CLOEXEC, 0), 0, &removal, remove_entry);
    for (unsigned long i = 0; i < removal.hoisted; i++) {
        char name[HOISTED_SIZE];

        snprintf(name, sizeof(name), HOISTED_FORMAT, i);
        remove_entry(top, name, 1, &removal);
    }
    rmdir(path);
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

static void share_entry(int folder, const char *name, unsigned depth, void *group)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0 && share(fd, *(gid_t *)group, 0) == 0 && depth < DEPTH_MAX)
        visit_entries(fd, depth, group, share_entry);
    else
        close_fd(&fd);
}

int tree_share(int folder, gid_t group)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? -errno : share(fd, group, S_ISGID);

    if (r == 0)
        visit_entries(take_fd(&fd), 0, &group, share_entry);
    return r;
}
