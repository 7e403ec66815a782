#include "init/confine/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/os/mount_table.h"
#include "policy/util/file.h"

#define MOUNT_READONLY 0x1 /* MOUNT_ATTR_RDONLY, which musl lacks */

static int write_setting(const char *path, const char *value)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd_write_all(fd, value, strlen(value));
}

static int enter_namespace(unsigned long propagation)
{
    AUTO_FREE char *uids = xformat("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *gids = xformat("%u %u 1", getegid(), getegid());
    int r = 0;

    /* Root needs other uids than its own, which a user namespace would not give it. */
    if (unshare(CLONE_NEWNS) < 0) {
        if (geteuid() == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
            return -errno;
        if ((r = write_setting("/proc/self/setgroups", "deny")) < 0 ||
            (r = write_setting("/proc/self/uid_map", uids)) < 0 ||
            (r = write_setting("/proc/self/gid_map", gids)) < 0)
            return r;
    }
    return mount(NULL, "/", NULL, MS_REC | propagation, NULL) < 0 ? -errno : 0;
}

static struct {
    bool has_started, succeeded;
    pid_t pid; /* until it has been waited for */
} probe;

void mounts_start_probe(void)
{
    /* unshare(0) does nothing, but Docker's filter refuses it too, which saves a process. */
    if (!probe.has_started && unshare(0) == 0) {
        probe.pid = fork();
        if (probe.pid == 0)
            _exit(enter_namespace(MS_PRIVATE) < 0);
    }
    probe.has_started = true;
}

bool mounts_are_allowed(void)
{
    int status;

    mounts_start_probe();
    if (probe.pid > 0)
        probe.succeeded = waitpid(probe.pid, &status, 0) == probe.pid && status == 0;
    probe.pid = 0;
    return probe.succeeded;
}

/* A mount point cannot be renamed, so these folders are where they were at the next boot. */
static int pin_ancestors(const struct boundary *boundary, const char *path)
{
    AUTO_FREE char *folder = path_parent(path), *parent = path_parent(folder);

    if (streq(folder, "/") || !boundary_find(boundary, parent, ACCESS_WRITE))
        return 0;
    int r = pin_ancestors(boundary, folder);
    if (r == 0)
        r = is_mount_point(folder);
    if (r != 0)
        return r < 0 ? r : 0;
    return mount(folder, folder, NULL, MS_BIND | MS_REC, NULL) < 0 ? -errno : 0;
}

static int cover(const char *path)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return -errno;
    if (S_ISLNK(status.st_mode))
        return -ELOOP;
    if (S_ISDIR(status.st_mode))
        return mount("none", path, "tmpfs", MS_RDONLY, "mode=0") < 0 ? -errno : 0;

    /* With nodev, opening fails. Otherwise a write would seem to work and be lost. */
    unsigned long flags = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV | MS_NOSUID | MS_NOEXEC;
    if (mount("/dev/null", path, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, path, NULL, flags, NULL) < 0)
        return -errno;
    return 0;
}

/* mount() would have to repeat each flag that the mount has already, and skips those below it. */
static int make_readonly(const char *path)
{
    const uint64_t attributes[4] = { MOUNT_READONLY };

    if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        syscall(SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE | AT_SYMLINK_NOFOLLOW, attributes,
                sizeof(attributes)) < 0)
        return -errno;
    return 0;
}

bool mounts_are_needed(const struct boundary *boundary)
{
    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (boundary->hidden[i].how == HIDDEN_BY_PRIVATE_MOUNT)
            return true;
    return boundary->protection.means == PROTECT_BY_MOUNTS;
}

int mounts_apply(const struct boundary *boundary, const struct ruleset *rulesets, size_t count)
{
    const struct protection *protection = &boundary->protection;
    int r = 0;

    /* What is mounted later, as by an automounter, shows too, unless it could undo our mounts. */
    if (mounts_are_needed(boundary))
        r = enter_namespace(MS_PRIVATE);
    else if (private_places_any(&boundary->private))
        r = enter_namespace(MS_SLAVE);

    for (size_t i = 0; i < protection->rule_count && r == 0; i++) {
        const char *path = protection->rules[i].path;
        AUTO_FREE char *parent = path_parent(path);

        if (protection->means == PROTECT_BY_MOUNTS && paths_cover(&protection->roots, parent) &&
            (r = pin_ancestors(boundary, path)) == 0)
            r = make_readonly(path);
    }
    for (size_t i = 0; i < boundary->hidden_count && r == 0; i++) {
        const char *path = boundary->hidden[i].path;

        if (boundary->hidden[i].how == HIDDEN_BY_PRIVATE_MOUNT &&
            (r = pin_ancestors(boundary, path)) == 0)
            r = cover(path);
    }
    return r < 0 ? r : private_places_mount(&boundary->private, rulesets, count);
}
