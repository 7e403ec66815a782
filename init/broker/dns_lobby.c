#include "init/broker/dns_lobby.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/broker/connection.h"
#include "init/ipc/direct.h"

/* The guard sends a token as soon as it has connected, so only strangers wait to be pushed out. */
#define VISITORS_MAX 64

struct visitor {
    ev_io io; /* first, so that its callback can find the visitor */
    TAILQ_ENTRY(visitor) link;
};

static struct app *find_app(struct broker *broker, const uint8_t *token, ssize_t length)
{
    const struct strings *tokens = &broker->config->direct.tokens;

    for (size_t i = 0; i < tokens->count; i++)
        if (length > 0 && dns_token_matches(tokens->items[i], token, (size_t)length))
            return &broker->apps[i];
    return NULL;
}

/* Returns the socket. */
static int leave(struct broker *broker, struct visitor *visitor)
{
    int fd = visitor->io.fd;

    ev_io_stop(broker->loop, &visitor->io);
    TAILQ_REMOVE(&broker->visitors, visitor, link);
    broker->visitor_count--;
    free(visitor);
    return fd;
}

static void evict_oldest(struct broker *broker)
{
    int fd = leave(broker, TAILQ_FIRST(&broker->visitors));

    close(fd);
}

static void on_token(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct broker *broker = watcher->data;
    uint8_t token[DNS_TOKEN_LENGTH + 1];
    ssize_t length = recv(watcher->fd, token, sizeof(token), 0);

    if (length < 0 && errno == EAGAIN && !(events & EV_ERROR)) {
        ev_io_start(loop, watcher);
        return;
    }
    AUTO_CLOSE int fd = leave(broker, (struct visitor *)watcher);
    struct app *app = find_app(broker, token, length);
    if (app && app->connection_count < CONNECTIONS_MAX && budget_has_descriptors(&app->budget, 1))
        connection_start(app, take_fd(&fd), PORT_DNS);
}

void dns_lobby_admit(struct broker *broker, int fd)
{
    struct visitor *visitor = xalloc(sizeof(*visitor));

    if (broker->visitor_count == VISITORS_MAX)
        evict_oldest(broker);
    TAILQ_INSERT_TAIL(&broker->visitors, visitor, link);
    broker->visitor_count++;
    ev_io_init(&visitor->io, on_token, fd, EV_READ);
    visitor->io.data = broker;
    on_token(broker->loop, &visitor->io, EV_READ);
}

void dns_lobby_clear(struct broker *broker)
{
    while (broker->visitor_count)
        evict_oldest(broker);
}
