#include "init/confine/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/log/refuse.h"
#include "init/os/sockets.h"

#define NOTIF_SET_FLAGS    SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1

/* musl declares the request of ioctl() as an int, which these numbers overflow. */
static long control(int listener, unsigned long request, void *argument)
{
    return syscall(SYS_ioctl, listener, request, argument);
}

int guard_socket(int flags, struct fence fence)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

    /* A SYN for another host vanishes. One retry makes that fail in 3 s, not 2 minutes. */
    if (fd < 0 || socket_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, LOOPBACK_INDEX) < 0 ||
        socket_option(fd, IPPROTO_TCP, TCP_SYNCNT, 1) < 0)
        return -errno;
    int r = fence_apply(fd, fence);
    return r < 0 ? r : take_fd(&fd);
}

static void answer(int listener, uint64_t id, long result)
{
    struct seccomp_notif_resp response = { .id = id };

    if (result < 0)
        response.error = (int)result;
    else
        response.val = result;
    control(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void supply_socket(const struct guard *guard, const struct seccomp_notif *call)
{
    int listener = guard->calls.fd, type = (int)call->data.args[1],
        protocol = (int)call->data.args[2];

    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM ||
        (protocol != 0 && protocol != IPPROTO_TCP)) {
        answer(listener, call->id, -EPROTONOSUPPORT);
        return;
    }
    AUTO_CLOSE int fd = guard_socket(type & SOCK_NONBLOCK, guard->fence);
    if (fd < 0 || fchown(fd, guard->uid, (gid_t)-1) < 0) {
        answer(listener, call->id, fd < 0 ? fd : -errno);
        return;
    }

    struct seccomp_notif_addfd gift = {
        .id = call->id,
        .flags = SECCOMP_ADDFD_FLAG_SEND,
        .srcfd = (uint32_t)fd,
        .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0,
    };
    long r = control(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    if (r >= 0)
        return;
    if (errno == EINVAL) { /* Before Linux 5.14, adding and answering are two steps. */
        gift.flags = 0;
        r = control(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    }
    answer(listener, call->id, r < 0 ? -errno : r);
}

static void on_call(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct pollfd state = { .fd = watcher->fd, .events = POLLIN };
    struct seccomp_notif call = { 0 };

    must_watch(events, "the socket guard");

    /* The loop reports a hang-up as readable too, and receiving would then block. */
    if (poll(&state, 1, 0) <= 0)
        return;
    if (!(state.revents & POLLIN)) {
        ev_io_stop(loop, watcher);
        close(watcher->fd);
    } else if (control(watcher->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
        supply_socket(watcher->data, &call);
    }
}

void guard_start(struct guard *guard, struct ev_loop *loop, int listener)
{
    /* Only a matter of speed, from Linux 6.6: run the guard on the caller's core. */
    syscall(SYS_ioctl, listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
    ev_io_init(&guard->calls, on_call, listener, EV_READ);
    guard->calls.data = guard;
    ev_io_start(loop, &guard->calls);
}
