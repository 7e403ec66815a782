#include "init/confine/private.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/os/process.h"
#include "init/os/walk.h"
#include "policy/util/file.h"

struct rules {
    const struct ruleset *rulesets;
    size_t count;
};

/* The headers of libc and of the kernel both define the flags, so only the kernel's are included.
 */
static int mount_on(const char *path, const char *source, const char *type, unsigned long flags,
                    const char *options)
{
    return syscall(SYS_mount, source, path, type, flags, options) < 0 ? -errno : 0;
}

static int allow_fd(const struct rules *rules, int fd)
{
    int r = fd < 0 ? -errno : 0;

    for (size_t i = 0; i < rules->count && r == 0; i++)
        r = landlock_allow_fd(&rules->rulesets[i], fd, FS_READ | FS_WRITE);
    return r;
}

static int allow(const struct rules *rules, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

    return allow_fd(rules, fd);
}

static int mount_memory(const struct rules *rules, const char *path)
{
    int r = mount_on(path, "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777");

    return r < 0 ? r : allow(rules, path);
}

/* /dev/ptmx serves whichever devpts is mounted beside it. */
static int mount_terminals(const struct rules *rules)
{
    int r = mount_on("/dev/pts", "devpts", "devpts", MS_NOSUID | MS_NOEXEC,
                     "newinstance,ptmxmode=0666,mode=0600");

    if (r < 0 || (r = allow(rules, "/dev/pts")) < 0)
        return r;
    return allow(rules, "/dev/ptmx");
}

/* Queues are files, to Landlock, on a file system that need not be mounted anywhere. */
static int separate_ipc(const struct rules *rules)
{
    if (unshare(CLONE_NEWIPC) < 0)
        return -errno;
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "mqueue", FSOPEN_CLOEXEC);
    if (context < 0)
        return errno == ENODEV ? 0 : -errno;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    AUTO_CLOSE int queues = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    return allow_fd(rules, queues);
}

static int bind_fd(int fd, const char *path)
{
    return mount_on(path, fd_name(fd).text, NULL, MS_BIND | MS_REC, NULL);
}

/* The source may be in a kept cache, where another run could put a link in its place. */
static int mount_cover(const struct rules *rules, const struct cover *cover)
{
    AUTO_WALK struct walk source;
    int r = walk_open(&source, cover->source, NULL);

    if (r < 0 || !streq(source.real, cover->source))
        return r < 0 ? r : -ELOOP;
    r = bind_fd(source.fd, cover->path);
    return r < 0 ? r : allow_fd(rules, source.fd);
}

static int mount_tmp(const struct rules *rules, const char *kept)
{
    AUTO_CLOSE int folder = open(kept, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int r = folder < 0 ? -errno : mount_memory(rules, "/tmp");

    if (r < 0 || !path_within(kept, "/tmp"))
        return r;
    AUTO_WALK struct walk place;
    r = walk_make(&place, kept, NULL);
    return r < 0 ? r : bind_fd(folder, kept);
}

bool private_places_any(const struct private_places *places)
{
    return places->shared_memory || places->terminals || places->ipc || places->tmp_keeps ||
           places->cover_count > 0;
}

int private_places_mount(const struct private_places *places, const struct ruleset *rulesets,
                         size_t count)
{
    const struct rules rules = { rulesets, count };
    int r = 0;

    for (size_t i = 0; i < places->cover_count && r == 0; i++)
        r = mount_cover(&rules, &places->covers[i]);
    if (r == 0 && places->shared_memory)
        r = mount_memory(&rules, "/dev/shm");
    if (r == 0 && places->terminals)
        r = mount_terminals(&rules);
    if (r == 0 && places->ipc)
        r = separate_ipc(&rules);
    if (r == 0 && places->tmp_keeps)
        r = mount_tmp(&rules, places->tmp_keeps);
    return r;
}
