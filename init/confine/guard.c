#include "init/confine/guard.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/os/sockets.h"

struct guard {
    uid_t uid; /* The broker knows an app by the owner of its socket. */
    struct fence fence;
};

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

static int supply_socket(const struct guard *guard, int listener, const struct seccomp_notif *call)
{
    int type = (int)call->data.args[1], protocol = (int)call->data.args[2];

    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM ||
        (protocol != 0 && protocol != IPPROTO_TCP))
        return -EPROTONOSUPPORT;
    AUTO_CLOSE int fd = guard_socket(type & SOCK_NONBLOCK, guard->fence);
    if (fd < 0 || fchown(fd, guard->uid, (gid_t)-1) < 0)
        return fd < 0 ? fd : -errno;
    return notify_return_fd(listener, call->id, fd, -1, type & SOCK_CLOEXEC);
}

static enum trap_result on_call(void *guard, int listener, const struct seccomp_notif *call)
{
    if (call->data.nr != SYS_socket || (int)call->data.args[0] != AF_INET)
        return TRAP_UNKNOWN;
    int r = supply_socket(guard, listener, call);
    if (r < 0)
        notify_answer(listener, call->id, r);
    return TRAP_TAKEN;
}

void guard_start(struct traps *traps, struct ev_loop *loop, const struct boundary *boundary)
{
    struct guard *guard = xalloc(sizeof(*guard));

    (void)loop;
    *guard = (struct guard){ boundary->identity.uid, boundary->fence };
    traps_add(traps, on_call, guard);
}
