#include "init/confine/handshake.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/os/sockets.h"
#include "policy/net/preamble.h"

/* The thread takes no signal meanwhile. This outlasts the longest pause before a broker's restart.
 */
#define PATIENCE 6.0

struct handshake {
    struct seccomp_notif call;
    struct socket_call caller;
    struct sockaddr_in target; /* zero if there is none */
    bool is_blocking, lifts_fence, has_asked;
    size_t *open;
    ev_io ready;
    ev_timer deadline;
};

static int take_error(int fd)
{
    int error = 0;

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }) < 0 ? -errno
                                                                                           : -error;
}

static void finish(struct ev_loop *loop, struct handshake *handshake, int result)
{
    int fd = handshake->ready.fd;
    bool has_target = handshake->target.sin_family;

    ev_io_stop(loop, &handshake->ready);
    ev_timer_stop(loop, &handshake->deadline);
    if (result < 0) { /* The app may try again with the same socket. */
        (void)!connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
        take_error(fd);
    } else {
        struct sockaddr_in peer = handshake->target;

        if (!has_target)
            getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) });
        if (handshake->lifts_fence)
            socket_option(fd, IPPROTO_IP, IP_MINTTL, 0);
        socket_call_mark(&handshake->caller, fd, MARK_REDIRECTED, &peer);
        result = handshake->is_blocking ? 0 : -EINPROGRESS;
    }
    close(fd);
    notify_answer(handshake->caller.listener, handshake->call.id, result);
    --*handshake->open;
    free(handshake);
}

/* These return -EAGAIN until there is an outcome. */
static int ask(struct handshake *handshake)
{
    struct direct_preamble preamble = { DIRECT_MARK, handshake->is_blocking,
                                        handshake->target.sin_port, handshake->target.sin_addr };
    size_t size = handshake->target.sin_family ? sizeof(preamble) : 0;
    ssize_t n = send(handshake->ready.fd, &preamble, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (n != (ssize_t)size)
        return n < 0 && errno != EPIPE ? -errno : -ECONNREFUSED;
    handshake->has_asked = size > 0;
    return handshake->has_asked ? -EAGAIN : 0;
}

static int hear(const struct handshake *handshake)
{
    uint8_t error;
    ssize_t n = recv(handshake->ready.fd, &error, 1, MSG_DONTWAIT);

    if (n < 0 && errno == EAGAIN)
        return -EAGAIN;

    /* A client that is turned away unheard gets an HTTP reply. */
    return n <= 0 || error == 'H' || error == EAGAIN ? -ECONNREFUSED : -error;
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct handshake *handshake = watcher->data;
    int r = events & EV_ERROR ? -ENOBUFS : handshake->has_asked ? hear(handshake) : ask(handshake);

    if (r != -EAGAIN) {
        finish(loop, handshake, r);
        return;
    }
    ev_io_stop(loop, watcher);
    ev_io_set(watcher, watcher->fd, handshake->has_asked ? EV_READ : EV_WRITE);
    ev_io_start(loop, watcher);
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct handshake *handshake = watcher->data;

    (void)events;
    int r = handshake->has_asked ? hear(handshake) : -EAGAIN;
    finish(loop, handshake, r == -EAGAIN ? -ETIMEDOUT : r);
}

void handshake_start(struct ev_loop *loop, const struct socket_call *caller, int fd,
                     const struct sockaddr_in *target, bool lifts_fence, size_t *open)
{
    struct handshake *handshake = xalloc(sizeof(*handshake));

    handshake->call = *caller->call;
    handshake->caller =
        (struct socket_call){ caller->listener, &handshake->call, caller->identity, .memory = -1 };
    if (target)
        handshake->target = *target;
    handshake->is_blocking = !(fcntl(fd, F_GETFL) & O_NONBLOCK);
    handshake->lifts_fence = lifts_fence;
    handshake->open = open;
    ++*open;
    ev_io_init(&handshake->ready, on_ready, fd, EV_WRITE);
    ev_timer_init(&handshake->deadline, on_deadline, PATIENCE, 0);
    handshake->ready.data = handshake->deadline.data = handshake;
    ev_timer_start(loop, &handshake->deadline);
    on_ready(loop, &handshake->ready, EV_WRITE);
}
