#include "init/confine/guard_tcp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/confine/destination.h"
#include "init/confine/handshake.h"
#include "init/os/sockets.h"

#define COPIES_MAX 256

/* A copy outlives close(), and keeps the socket in the app's epoll set until it goes. */
#define COPY_LIFETIME 1.0

struct copy {
    int fd; /* -1 if the slot is free */
    ino_t inode;
    uint32_t thread; /* that was given it, as this number */
    int number;
    ev_tstamp made;
};

struct guard_tcp {
    struct ev_loop *loop;
    const struct boundary *boundary;
    struct fence public_fence; /* between a bind port and its clients */
    struct copy copies[COPIES_MAX];
    size_t next_slot, handshakes;
    ev_timer expiry;
};

static size_t guard_count;

/* Copies and handshakes each get a quarter of our descriptors, split evenly among the apps. */
static size_t share_of_descriptors(void)
{
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur / 4 / guard_count + 1;
}

static void drop_copies(struct guard_tcp *guard, ev_tstamp made_before)
{
    bool any_left = false;

    for (struct copy *copy = guard->copies; copy < guard->copies + COPIES_MAX; copy++) {
        if (copy->made <= made_before)
            close_fd(&copy->fd);
        any_left |= copy->fd >= 0;
    }
    if (!any_left)
        ev_timer_stop(guard->loop, &guard->expiry);
}

static void on_expiry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    drop_copies(watcher->data, ev_now(loop) - COPY_LIFETIME);
}

static void keep_copy(struct guard_tcp *guard, int fd, const struct socket_call *caller, int number)
{
    struct copy *copy =
        &guard->copies[guard->next_slot++ % smaller(COPIES_MAX, share_of_descriptors())];
    struct stat status = { 0 };

    close_fd(&copy->fd);
    fstat(fd, &status);
    *copy = (struct copy){ fd, status.st_ino, caller->call->pid, number, ev_now(guard->loop) };
    if (!ev_is_active(&guard->expiry))
        ev_timer_again(guard->loop, &guard->expiry);
}

/* Of the caller's socket, or -1. Unseen, that is the latest which this thread got by this number.
 */
static int take_copy(struct guard_tcp *guard, const struct socket_call *caller)
{
    struct copy *found = NULL;

    for (struct copy *copy = guard->copies; copy < guard->copies + COPIES_MAX; copy++) {
        bool matches = caller->inode ? copy->inode == caller->inode
                                     : copy->thread == caller->call->pid &&
                                           copy->number == (int)caller->call->data.args[0];

        if (copy->fd >= 0 && matches && (!found || copy->made > found->made))
            found = copy;
    }
    return found ? take_fd(&found->fd) : -1;
}

struct guard_tcp *guard_tcp_new(struct ev_loop *loop, const struct boundary *boundary)
{
    struct guard_tcp *guard = xalloc(sizeof(*guard));

    guard->loop = loop;
    guard->boundary = boundary;
    if (boundary_guard_connects(boundary))
        guard->public_fence = fence_for_bind_ports();
    for (size_t i = 0; i < COPIES_MAX; i++)
        guard->copies[i].fd = -1;
    ev_timer_init(&guard->expiry, on_expiry, 0, COPY_LIFETIME / 2);
    guard->expiry.data = guard;
    guard_count++;
    return guard;
}

static int open_socket(const struct guard_tcp *guard, const struct socket_call *caller, int flags)
{
    const struct boundary *boundary = guard->boundary;
    AUTO_CLOSE int fd = -1;
    int r = 0;

    if (boundary->containment == CONTAIN_NOTHING) { /* --learn */
        fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
        r = fd < 0 ? -errno : 0;
    } else if (boundary_guard_connects(boundary)) {
        fd = guard_socket(flags, (struct fence){ 0 });
        r = fd < 0 ? fd : socket_option(fd, IPPROTO_IP, IP_TTL, guard->public_fence.ttl);
    } else {
        fd = guard_socket(flags, boundary->fence);
        r = fd < 0 ? fd : 0;

        /* A port rule lets it reach the broker's port at every loopback address. */
        if (r == 0 && boundary->broker_port && !boundary->fence.ttl && !boundary->bind_ports.count)
            r = fence_admit_broker_only(fd, 0);
    }
    if (r == 0)
        r = socket_call_adopt(caller, fd, MARK_FRESH);
    return r < 0 ? r : take_fd(&fd);
}

int guard_tcp_supply(struct guard_tcp *guard, struct socket_call *caller)
{
    int type = (int)caller->call->data.args[1];
    AUTO_CLOSE int fd = open_socket(guard, caller, type & SOCK_NONBLOCK);
    int number =
        fd < 0 ? fd
               : notify_return_fd(caller->listener, caller->call->id, fd, -1, type & SOCK_CLOEXEC);

    if (number >= 0 && guard->boundary->direct)
        keep_copy(guard, take_fd(&fd), caller, number);
    return number;
}

/* Puts `fd` in the place of the caller's socket, whose options and epoll entries are lost. */
static int replace_socket(const struct socket_call *caller, int fd)
{
    int flags = socket_call_flags(caller);

    if (flags < 0 || fcntl(fd, F_SETFL, flags & O_NONBLOCK) < 0)
        return flags < 0 ? flags : -errno;
    return notify_install_fd(caller->listener, caller->call->id, fd,
                             (int)caller->call->data.args[0], flags & O_CLOEXEC);
}

/* Where the app cannot connect by itself, a socket gets its fence once its use is known. */
static int fence_for(const struct guard_tcp *guard, int fd, const struct sockaddr_in *peer)
{
    const struct boundary *boundary = guard->boundary;
    uint16_t port = ntohs(peer->sin_port);

    if (!boundary_guard_connects(boundary))
        return 0;
    if (ports_has(&boundary->connect_ports, port))
        return boundary->broker_port ? fence_admit_broker_only(fd, boundary->fence.ttl) : 0;
    return fence_apply(fd, ports_has(&boundary->bind_ports, port) ? guard->public_fence
                                                                  : boundary->fence);
}

/* Never waits. The app shares the copy's O_NONBLOCK and could clear it, but Fast Open takes a flag
 * of its own. Without that, or without a copy, a new socket is connected before the app has it. */
static int start_connecting(struct guard_tcp *guard, const struct socket_call *caller, int *fd,
                            const struct sockaddr_in *peer)
{
    const struct sockaddr *address = (const struct sockaddr *)peer;
    int r = *fd < 0 ? 0 : fence_for(guard, *fd, peer);

    if (r < 0)
        return r;
    if (*fd >= 0) {
        if (sendto(*fd, "", 0, MSG_FASTOPEN | MSG_DONTWAIT | MSG_NOSIGNAL, address,
                   sizeof(*peer)) == 0 ||
            errno == EINPROGRESS)
            return 0;
        if (errno != EOPNOTSUPP)
            return -errno;
        close_fd(fd);
    }
    *fd = open_socket(guard, caller, SOCK_NONBLOCK);
    if (*fd < 0 || (r = fence_for(guard, *fd, peer)) < 0)
        return *fd < 0 ? *fd : r;
    if (connect(*fd, address, sizeof(*peer)) < 0 && errno != EINPROGRESS)
        return -errno;
    return replace_socket(caller, *fd);
}

/* `target` is NULL unless `peer` is the broker, and is to be told where to go on to. */
static enum trap_result connect_for(struct guard_tcp *guard, const struct socket_call *caller,
                                    int copy, const struct sockaddr_in *peer,
                                    const struct sockaddr_in *target)
{
    AUTO_CLOSE int fd = copy;
    int r = guard->handshakes < share_of_descriptors() ? start_connecting(guard, caller, &fd, peer)
                                                       : -EAGAIN;

    if (r < 0)
        notify_answer(caller->listener, caller->call->id, r);
    else
        handshake_start(guard->loop, caller, take_fd(&fd), target,
                        boundary_guard_connects(guard->boundary), &guard->handshakes);
    return TRAP_TAKEN;
}

static struct sockaddr_in broker_address(const struct boundary *boundary)
{
    return (struct sockaddr_in){
        AF_INET, htons(boundary->broker_port), { htonl(INADDR_LOOPBACK) }, { 0 }
    };
}

static enum trap_result on_connect(struct guard_tcp *guard, struct socket_call *caller,
                                   const struct sockaddr_in *to)
{
    const struct boundary *boundary = guard->boundary;
    struct sockaddr_in broker = broker_address(boundary);
    int destination = destination_of(boundary, to);

    if (destination < 0) {
        notify_answer(caller->listener, caller->call->id, destination);
        return TRAP_TAKEN;
    }
    AUTO_CLOSE int fd = take_copy(guard, caller);
    if (destination == DESTINATION_BROKER)
        return connect_for(guard, caller, take_fd(&fd), &broker, to);
    if (boundary_guard_connects(boundary))
        return connect_for(guard, caller, take_fd(&fd), to, NULL);
    socket_call_mark(caller, fd, MARK_NONE, NULL);
    return TRAP_HARMLESS;
}

/* A listener that is not on a bind port is for the app alone. `port` is 0 if the kernel picks it.
 */
static void on_bind(struct guard_tcp *guard, const struct socket_call *caller, uint16_t port)
{
    const struct boundary *boundary = guard->boundary;
    AUTO_CLOSE int fd = take_copy(guard, caller);

    if (boundary_guard_connects(boundary) && !ports_has(&boundary->bind_ports, port)) {
        if (fd < 0 && (fd = open_socket(guard, caller, 0)) >= 0)
            replace_socket(caller, fd);
        fence_apply(fd, boundary->fence);
    }
}

enum trap_result guard_tcp_handle(struct guard_tcp *guard, struct socket_call *caller)
{
    const __u64 *arguments = caller->call->data.args;
    int number = caller->call->data.nr;
    struct sockaddr_in address = { 0 };
    int r = number == SYS_connect || number == SYS_bind
                ? socket_call_read(caller, arguments[1], &address, sizeof(address))
                : 0;

    if (r < 0)
        return r == -EFAULT ? TRAP_HARMLESS : guard_tcp_handle_blind(guard, caller);
    if (caller->mark == MARK_REDIRECTED) {
        if (number != SYS_getpeername && (number != SYS_connect || address.sin_family != AF_INET))
            return TRAP_HARMLESS;
        notify_answer(
            caller->listener, caller->call->id,
            number == SYS_connect
                ? -EISCONN
                : socket_call_put_address(caller, arguments[1], arguments[2], &caller->address));
        return TRAP_TAKEN;
    }
    if (number == SYS_connect && address.sin_family == AF_INET)
        return on_connect(guard, caller, &address);
    if (number == SYS_bind)
        on_bind(guard, caller, ntohs(address.sin_port));
    if (number == SYS_listen) {
        AUTO_CLOSE int fd = take_copy(guard, caller);

        if (fd >= 0 && boundary_guard_connects(guard->boundary))
            fence_apply(fd, guard->boundary->fence); /* It was never bound. */
        socket_call_mark(caller, fd, MARK_NONE, NULL);
    }
    return TRAP_HARMLESS;
}

/* Such a process gets only the proxy. Where the kernel would refuse it even that, we connect it. */
enum trap_result guard_tcp_handle_blind(struct guard_tcp *guard, struct socket_call *caller)
{
    const struct boundary *boundary = guard->boundary;
    struct sockaddr_in broker = broker_address(boundary);
    int number = caller->call->data.nr;

    if (number != SYS_connect && number != SYS_bind && number != SYS_listen)
        return TRAP_HARMLESS;
    AUTO_CLOSE int fd = take_copy(guard, caller);
    if (fd < 0)
        drop_copies(guard, ev_now(guard->loop)); /* Any of them may be the one in use. */
    else if (number == SYS_connect && boundary->broker_port && boundary_guard_connects(boundary))
        return connect_for(guard, caller, take_fd(&fd), &broker, NULL);
    return TRAP_HARMLESS;
}
