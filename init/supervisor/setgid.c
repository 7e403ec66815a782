#include "init/supervisor/setgid.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/borrow.h"
#include "policy/util/file.h"

#define PROBE ".agent-init-set-gid"

struct peer {
    const struct app *target, *caller;
    int watch;
};

static struct {
    ev_io changes;
    struct peer *peers;
    size_t count;
} state;

/* The kernel's own file systems honour the bit. With FUSE it is up to the server, so we try. */
static bool probe_ignored(const char *path, const struct identity *maker)
{
    BORROW(maker);
    AUTO_WALK struct walk folder;
    struct statfs system;
    struct stat status, made;

    if (walk_open(&folder, path, &(struct trust){ 0 }) < 0 || fstatfs(folder.fd, &system) < 0 ||
        system.f_type != FUSE_SUPER_MAGIC || fstat(folder.fd, &status) < 0 ||
        !(status.st_mode & S_ISGID))
        return false;
    unlinkat(folder.fd, PROBE, 0);
    AUTO_CLOSE int fd = openat(folder.fd, PROBE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool differs = fd >= 0 && fstat(fd, &made) == 0 && made.st_gid != status.st_gid;

    close_fd(&fd);
    unlinkat(folder.fd, PROBE, 0);
    return differs;
}

/* Our uid gets us into the folder, and the app's gid shows whose group a new file has. */
void setgid_warn_if_ignored(const char *path, const struct app *writer)
{
    struct identity maker = { .uid = geteuid(), .gid = writer->boundary.identity.gid };

    if (probe_ignored(path, &maker))
        log_warning("mount a volume there, if the apps share files by their group",
                    "new files in %s will not get its group: the file system ignores set-gid",
                    path);
}

static int open_as(struct walk *out, const char *path, const struct identity *identity)
{
    BORROW(identity);
    return walk_open(out, path, &(struct trust){ 0 });
}

/* The target can put anything under that name, so only a socket of its own is handed over. It could
 * have opened that to everyone itself. */
static void hand_over(const struct peer *peer)
{
    const struct identity *owner = &peer->target->boundary.identity;
    AUTO_FREE char *folder = path_of_peer(peer->target->name, peer->caller->name);
    AUTO_FREE char *path = path_join(folder, RPC_SOCKET);
    AUTO_WALK struct walk socket;
    struct stat status;

    if (open_as(&socket, path, owner) == 0 && fstat(socket.fd, &status) == 0 &&
        S_ISSOCK(status.st_mode) && status.st_uid == owner->uid)
        fchownat(socket.fd, "", (uid_t)-1, peer->caller->boundary.identity.gid, AT_EMPTY_PATH);
}

static void on_change(struct ev_loop *loop, ev_io *watcher, int events)
{
    _Alignas(struct inotify_event) char buffer[sizeof(struct inotify_event) + NAME_MAX + 1];
    ssize_t size = read(watcher->fd, buffer, sizeof(buffer));

    (void)loop;
    must_watch(events, "the peers folders");
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);

        for (size_t i = 0; i < state.count; i++)
            if ((event->mask & IN_Q_OVERFLOW) ||
                (event->wd == state.peers[i].watch && event->len && streq(event->name, RPC_SOCKET)))
                hand_over(&state.peers[i]);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

static int add_watch(const char *folder, const struct identity *owner)
{
    BORROW(owner);
    int watch = inotify_add_watch(state.changes.fd, folder, IN_CREATE | IN_MOVED_TO);

    return watch < 0 ? -errno : watch;
}

static int watch_folder(struct ev_loop *loop, const char *folder, const struct identity *owner)
{
    if (!ev_is_active(&state.changes)) {
        int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

        if (fd < 0)
            return -errno;
        ev_io_init(&state.changes, on_change, fd, EV_READ);
        ev_io_start(loop, &state.changes);
    }
    return add_watch(folder, owner);
}

static void mend_peer(struct ev_loop *loop, const struct app *target, const struct app *caller)
{
    AUTO_FREE char *folder = path_of_peer(target->name, caller->name);

    if (!probe_ignored(folder, &target->boundary.identity))
        return;
    int watch = watch_folder(loop, folder, &target->boundary.identity);
    if (watch < 0)
        refuse("mount a tmpfs on /run (docker run --tmpfs /run)",
               "%s is on a file system that ignores set-gid, and cannot be watched: %s", folder,
               strerror(-watch));
    *APPEND(state.peers, state.count) = (struct peer){ target, caller, watch };
}

void setgid_mend_peers(struct ev_loop *loop, const struct plan *plan)
{
    EACH_APP (target, plan)
        EACH_APP (caller, plan)
            if (plan_may_call(plan, caller, target))
                mend_peer(loop, target, caller);
}
