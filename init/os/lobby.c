#include "init/os/lobby.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "policy/util/base.h"

#define VISITORS_MAX 64
#define PACKET_MAX   256

struct visitor {
    ev_io io; /* first, so that its callback can find the visitor */
    TAILQ_ENTRY(visitor) link;
};

void lobby_init(struct lobby *lobby, struct ev_loop *loop, lobby_fn *on_packet, void *context)
{
    *lobby = (struct lobby){ .loop = loop, .on_packet = on_packet, .context = context };
    TAILQ_INIT(&lobby->visitors);
}

/* Returns the socket. */
static int leave(struct lobby *lobby, struct visitor *visitor)
{
    int fd = visitor->io.fd;

    ev_io_stop(lobby->loop, &visitor->io);
    TAILQ_REMOVE(&lobby->visitors, visitor, link);
    lobby->count--;
    free(visitor);
    return fd;
}

static void evict_oldest(struct lobby *lobby)
{
    int fd = leave(lobby, TAILQ_FIRST(&lobby->visitors));

    close(fd);
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct lobby *lobby = watcher->data;
    uint8_t packet[PACKET_MAX];
    ssize_t length = recv(watcher->fd, packet, sizeof(packet), 0);

    if (length < 0 && errno == EAGAIN && !(events & EV_ERROR)) {
        ev_io_start(loop, watcher);
        return;
    }
    AUTO_CLOSE int fd = leave(lobby, (struct visitor *)watcher);
    if (length > 0)
        lobby->on_packet(lobby->context, take_fd(&fd), packet, (size_t)length);
}

void lobby_admit(struct lobby *lobby, int fd)
{
    struct visitor *visitor = xalloc(sizeof(*visitor));

    if (lobby->count == VISITORS_MAX)
        evict_oldest(lobby);
    TAILQ_INSERT_TAIL(&lobby->visitors, visitor, link);
    lobby->count++;
    ev_io_init(&visitor->io, on_readable, fd, EV_READ);
    visitor->io.data = lobby;
    on_readable(lobby->loop, &visitor->io, EV_READ);
}

void lobby_clear(struct lobby *lobby)
{
    while (lobby->count)
        evict_oldest(lobby);
}
