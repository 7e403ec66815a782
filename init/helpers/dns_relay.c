#include "init/helpers/dns_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/ipc/direct.h"
#include "init/os/lobby.h"
#include "init/os/sockets.h"

#define CONNECTIONS_MAX 2048
#define LENGTH_SIZE     2
#define PACKET_MAX      4096 /* A Unix socket takes this much whole, or not at all. */

struct bridge {
    ev_io client, remote;
    struct text replies;
    bool is_accepted;
};

static struct {
    struct lobby lobby;
    char *remote, *token;
    size_t connections;
} relay;

static void bridge_free(struct ev_loop *loop, struct bridge *bridge)
{
    ev_io_stop(loop, &bridge->client);
    ev_io_stop(loop, &bridge->remote);
    close(bridge->client.fd);
    close(bridge->remote.fd);
    text_free(&bridge->replies);
    relay.connections--;
    free(bridge);
}

static void on_replies(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct bridge *bridge = watcher->data;
    struct text *replies = &bridge->replies;
    uint8_t bytes[PACKET_MAX];
    ssize_t n = read(watcher->fd, bytes, sizeof(bytes));
    size_t start = !bridge->is_accepted; /* past the answer to the preamble */

    (void)events;
    if (n < 0 && errno == EAGAIN)
        return;
    if (n <= 0 || (start && bytes[0] != 0)) {
        bridge_free(loop, bridge);
        return;
    }
    bridge->is_accepted = true;
    text_add(replies, bytes + start, (size_t)n - start);
    while (replies->length >= LENGTH_SIZE) {
        size_t length = (size_t)((uint8_t)replies->data[0] << 8 | (uint8_t)replies->data[1]);

        if (replies->length < LENGTH_SIZE + length)
            return;
        send(bridge->client.fd, replies->data + LENGTH_SIZE, length, MSG_NOSIGNAL);
        text_drop(replies, LENGTH_SIZE + length);
    }
}

/* A query or a reply for which there is no room is lost, as it would be over UDP. */
static bool pass_query(const struct bridge *bridge, uint8_t *message, size_t length)
{
    message[0] = (uint8_t)(length >> 8);
    message[1] = (uint8_t)length;
    ssize_t n = send(bridge->remote.fd, message, LENGTH_SIZE + length, MSG_NOSIGNAL);
    return n < 0 ? errno == EAGAIN : (size_t)n == LENGTH_SIZE + length;
}

static void on_query(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct bridge *bridge = watcher->data;
    uint8_t message[LENGTH_SIZE + PACKET_MAX];
    ssize_t n = recv(watcher->fd, message + LENGTH_SIZE, PACKET_MAX, 0);
    bool is_open = n > 0 ? pass_query(bridge, message, (size_t)n) : n < 0 && errno == EAGAIN;

    (void)events;
    if (!is_open)
        bridge_free(loop, bridge);
}

static int connect_remote(void)
{
    struct direct_preamble preamble = { .mark = DIRECT_MARK, .port = htons(DNS_PORT) };
    AUTO_CLOSE int fd = unix_connect(relay.remote, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd < 0 || send(fd, &preamble, sizeof(preamble), MSG_NOSIGNAL) != sizeof(preamble))
        return -1;
    return take_fd(&fd);
}

static void on_token(void *loop, int client, const uint8_t *token, size_t length)
{
    bool is_welcome =
        dns_token_matches(relay.token, token, length) && relay.connections < CONNECTIONS_MAX;
    int remote = is_welcome ? connect_remote() : -1;

    if (remote < 0) {
        close(client);
        return;
    }
    struct bridge *bridge = xalloc(sizeof(*bridge));
    relay.connections++;
    ev_io_init(&bridge->client, on_query, client, EV_READ);
    ev_io_init(&bridge->remote, on_replies, remote, EV_READ);
    bridge->client.data = bridge->remote.data = bridge;
    ev_io_start(loop, &bridge->client);
    ev_io_start(loop, &bridge->remote);
}

static void adopt(void *lobby, int client)
{
    lobby_admit(lobby, client);
}

void dns_relay_start(struct helper *helper, int listener, const char *remote, const char *token)
{
    relay.remote = xstrdup(remote);
    relay.token = xstrdup(token);
    lobby_init(&relay.lobby, helper->loop, on_token, helper->loop);
    helper_listen(helper, listener, adopt, &relay.lobby);
}
