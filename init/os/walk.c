#include "init/os/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/util/file.h"

struct walker {
    struct walk *out;
    const struct trust *trust; /* NULL follows every link. */
    bool create;
    struct text real;
    struct text rest;
    unsigned links;
};

static bool is_trusted_owner(const struct trust *trust, uid_t owner)
{
    return owner == 0 || owner == trust->owner;
}

static bool is_within_any(const char *path, const struct strings *roots)
{
    for (size_t i = 0; roots && i < roots->count; i++)
        if (path_within(path, roots->items[i]))
            return true;
    return false;
}

/* Root's own link can be moved by whoever can rename it, or a folder above it. A read-only mount,
 * as Kubernetes makes for a ConfigMap, ends that doubt. */
static bool is_trusted_link(const struct walker *walker, const struct stat *link)
{
    const struct trust *trust = walker->trust;
    AUTO_FREE char *folder = xstrdup(text_string(&walker->real));
    struct statvfs mount;
    struct stat status;

    if (!is_trusted_owner(trust, link->st_uid) || fstatvfs(walker->out->fd, &mount) < 0)
        return false;
    if (mount.f_flag & ST_RDONLY)
        return true;
    if (trust->owner == geteuid() && is_within_any(*folder ? folder : "/", trust->writable))
        return false;
    for (char *slash = folder; slash;) {
        if (stat(*folder ? folder : "/", &status) < 0 || !is_trusted_owner(trust, status.st_uid))
            return false;
        bool own_group = trust->owner != 0 && status.st_gid == getegid();
        if ((status.st_mode & (own_group ? S_IWOTH : S_IWOTH | S_IWGRP)) &&
            !(status.st_mode & S_ISVTX))
            return false;
        if ((slash = strrchr(folder, '/')))
            *slash = '\0';
    }
    return true;
}

static int move_to(struct walker *walker, int fd)
{
    if (fd < 0)
        return -errno;
    close_fd(&walker->out->fd);
    walker->out->fd = fd;
    return 0;
}

static int restart(struct walker *walker)
{
    text_cut(&walker->real, 0);
    return move_to(walker, open("/", O_PATH | O_CLOEXEC));
}

static int follow(struct walker *walker, int link, const struct stat *status, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target));
    struct text rest = { 0 };

    if (walker->trust && !is_trusted_link(walker, status)) {
        walker->out->link = xformat("%s/%s", text_string(&walker->real), name);
        return -ELOOP;
    }
    if (length <= 0 || length == sizeof(target) || ++walker->links > LINKS_MAX)
        return -ELOOP;
    text_printf(&rest, "%.*s/%s", (int)length, target, text_string(&walker->rest));
    text_free(&walker->rest);
    walker->rest = rest;
    return target[0] == '/' ? restart(walker) : 0;
}

static void note_step(struct text *real, const char *name)
{
    if (!streq(name, ".."))
        text_printf(real, "/%s", name);
    else if (real->length)
        text_cut(real, (size_t)(strrchr(real->data, '/') - real->data));
}

static int step(struct walker *walker, const char *name)
{
    int folder = walker->out->fd, flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
    AUTO_CLOSE int fd = openat(folder, name, flags);
    struct stat status;

    walker->out->created = false;
    if (fd < 0 && errno == ENOENT && walker->create) {
        mode_t mask = umask(0);
        int r = mkdirat(folder, name, streq(name, "tmp") && !walker->real.length ? 01777 : 0755);

        umask(mask);
        walker->out->created = r == 0;
        fd = r < 0 && errno != EEXIST ? -1 : openat(folder, name, flags);
    }
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (S_ISLNK(status.st_mode))
        return follow(walker, fd, &status, name);
    note_step(&walker->real, name);
    return move_to(walker, take_fd(&fd));
}

static int walk(struct walk *out, const char *path, const struct trust *trust, bool create)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    struct walker walker = { .out = out, .trust = trust, .create = create };

    /* Most paths have no link in them, and then one call tells whether they exist. */
    *out = (struct walk){ .fd = -1 };
    if (!path_fault(path)) {
        out->fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
        if (out->fd >= 0 || (errno == ENOENT && !create)) {
            out->real = xstrdup(path);
            return out->fd >= 0 ? 0 : -ENOENT;
        }
    }

    int r = restart(&walker);
    for (text_puts(&walker.rest, path); walker.rest.length;) {
        AUTO_FREE char *name = xstrndup(walker.rest.data, strcspn(walker.rest.data, "/"));

        text_drop(&walker.rest, smaller(strlen(name) + 1, walker.rest.length));
        if (*name && !streq(name, ".") && (r < 0 || (r = step(&walker, name)) < 0))
            note_step(&walker.real, name);
    }
    out->real = xstrdup(walker.real.length ? walker.real.data : "/");
    text_free(&walker.real);
    text_free(&walker.rest);
    if (r < 0)
        close_fd(&out->fd);
    return r;
}

int walk_open(struct walk *out, const char *path, const struct trust *trust)
{
    return walk(out, path, trust, false);
}

int walk_make(struct walk *out, const char *path, const struct trust *trust)
{
    return walk(out, path, trust, true);
}

void walk_free(struct walk *walk)
{
    close_fd(&walk->fd);
    free(walk->real);
    free(walk->link);
}
