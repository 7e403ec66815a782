#include "init/os/linkless.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/util/file.h"

#define DEPTH_MAX 256 /* Each level holds a descriptor. */

struct tour {
    visitor_fn *visitor;
    void *context;
    struct text path;
    unsigned depth;
};

/* Inside another sandbox, openat2() may be refused. */
static int open_by_steps(const char *path, int flags, mode_t mode)
{
    AUTO_FREE char *parent = path_parent(path);
    bool is_top = streq(parent, path);
    AUTO_CLOSE int folder = is_top ? -1 : open_by_steps(parent, O_PATH, 0);
    struct stat status;

    if (!is_top && folder < 0)
        return folder;
    AUTO_CLOSE int fd = openat(is_top ? AT_FDCWD : folder, is_top ? path : path_leaf(path),
                               flags | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISLNK(status.st_mode) && !(flags & O_NOFOLLOW) ? -ELOOP : take_fd(&fd);
}

int linkless_open(const char *path, int flags, mode_t mode)
{
    struct open_how how = { (uint32_t)(flags | O_CLOEXEC), mode, RESOLVE_NO_SYMLINKS };
    long fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

    if (fd < 0 && errno == ENOSYS)
        return open_by_steps(path, flags, mode);
    return fd < 0 ? -errno : (int)fd;
}

int linkless_open_parent(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return linkless_open(parent, O_PATH | O_DIRECTORY, 0);
}

static bool visit_entry(struct tour *tour, int folder, const char *name, mode_t type);

/* Returns 0, a negative errno, or 1 if the visitor has had enough. */
static int visit_entries(struct tour *tour, int parent, const char *name)
{
    size_t length = tour->path.length;
    bool goes_on = true;

    if (tour->depth > DEPTH_MAX)
        return -ENAMETOOLONG;
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    /* A folder that can be listed but not searched would seem to hold nothing of interest. */
    DIR *folder = fd < 0 || faccessat(fd, ".", X_OK, 0) < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return -errno;
    take_fd(&fd);
    tour->depth++;
    for (const struct dirent *entry; goes_on && (entry = readdir(folder));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        text_puts(&tour->path, length > 1 ? "/" : "");
        text_puts(&tour->path, entry->d_name);
        goes_on = visit_entry(tour, dirfd(folder), entry->d_name, (mode_t)DTTOIF(entry->d_type));
        text_cut(&tour->path, length);
    }
    tour->depth--;
    closedir(folder);
    return !goes_on;
}

/* `type` is 0 if it is not known. Returns whether to go on. */
static bool visit_entry(struct tour *tour, int folder, const char *name, mode_t type)
{
    struct visit visit = { tour->path.data, folder, name, type, 0 };
    struct stat status;

    if (!type) {
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            visit.error = errno;
            return errno == ENOENT || tour->visitor(&visit, tour->context) != VISIT_STOP;
        }
        visit.type = status.st_mode & S_IFMT;
    }
    enum visit_next next = tour->visitor(&visit, tour->context);
    if (next != VISIT_ENTER || !S_ISDIR(visit.type))
        return next != VISIT_STOP;

    int r = visit_entries(tour, folder, name);
    if (r >= 0 || r == -ENOENT)
        return r != 1;
    visit.path = tour->path.data;
    visit.error = -r;
    return tour->visitor(&visit, tour->context) != VISIT_STOP;
}

void linkless_visit(const char *path, visitor_fn *visitor, void *context)
{
    struct tour tour = { .visitor = visitor, .context = context };
    AUTO_CLOSE int parent = linkless_open_parent(path);

    if (parent < 0) {
        if (parent != -ENOENT && parent != -ENOTDIR && parent != -ELOOP)
            visitor(&(struct visit){ path, -1, path, S_IFDIR, -parent }, context);
        return;
    }
    text_puts(&tour.path, path);
    visit_entry(&tour, parent, streq(path, "/") ? "." : path_leaf(path), 0);
    text_free(&tour.path);
}
