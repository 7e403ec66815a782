#include "init/confine/fence.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "init/log/refuse.h"
#include "init/os/sockets.h"

int fence_apply(int fd, struct fence fence)
{
    int lowest = fence.own_listeners ? fence.ttl : FENCE_BROKER_TTL;

    if (!fence.ttl)
        return 0;
    int r = socket_option(fd, IPPROTO_IP, IP_TTL, fence.ttl);
    return r < 0 ? r : socket_option(fd, IPPROTO_IP, IP_MINTTL, lowest);
}

static int read_option(int fd, int name)
{
    socklen_t size = sizeof(int);
    int value;

    return fd < 0 || getsockopt(fd, IPPROTO_IP, name, &value, &size) < 0 ? -errno : value;
}

int fence_usual_ttl(void)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return read_option(fd, IP_TTL);
}

int fence_ttl_of_peer(int fd)
{
    return read_option(fd, IP_MULTICAST_TTL); /* TCP has no multicast, and keeps it there. */
}

/* Abstract names belong to the network namespace, as loopback does, and go with their holder. */
void fence_claim(struct fence *fence)
{
    if (!fence->ttl)
        return;
    int usual = must_succeed(fence_usual_ttl(), "fence loopback");
    if (usual >= fence->ttl)
        return; /* Only under --best-effort, which has said that the fence does not hold. */
    for (; fence->ttl > usual; fence->ttl--) {
        AUTO_FREE char *name = xformat("@agent-init/fence/%d", fence->ttl);
        int fd = unix_listen(name, SOCK_STREAM);

        if (fd == -EACCES)
            refuse(GUARD_NESTING_FIX,
                   "cannot fence loopback: this process is nested inside another guard or sandbox");
        if (fd != -EADDRINUSE) {
            must_succeed(fd, "fence loopback");
            return;
        }
    }
    refuse("wait for one to end, or give some a network namespace of their own",
           "%d apps or commands have fenced this loopback already, which is the limit",
           FENCE_HIGHEST_TTL - usual);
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

int fence_admit_broker_only(int fd, int ttl)
{
    int r = socket_option(fd, IPPROTO_IP, IP_TTL, ttl ? ttl : -1);

    return r < 0 ? r : socket_option(fd, IPPROTO_IP, IP_MINTTL, FENCE_BROKER_TTL);
}

struct fence fence_for_bind_ports(void)
{
    int usual = must_succeed(fence_usual_ttl(), "fence loopback");

    return (struct fence){ usual < FENCE_BROKER_TTL ? usual + 1 : usual, true };
}
