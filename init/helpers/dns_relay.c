#include "init/helpers/dns_relay.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/ipc/direct.h"
#include "init/os/sockets.h"

#define CONNECTIONS_MAX 2048
#define LENGTH_SIZE     2
#define PACKET_MAX      4096 /* A Unix socket takes this much whole, or not at all. */

struct bridge {
    struct dns_relay *relay;
    size_t slot;          /* among the relay's strangers */
    ev_io client, remote; /* The second has no socket until the token has come. */
    struct text replies;
    bool is_accepted;
};

static void leave_strangers(const struct bridge *bridge)
{
    if (bridge->relay->strangers[bridge->slot] == bridge)
        bridge->relay->strangers[bridge->slot] = NULL;
}

static void bridge_free(struct bridge *bridge)
{
    leave_strangers(bridge);
    ev_io_stop(bridge->relay->loop, &bridge->client);
    ev_io_stop(bridge->relay->loop, &bridge->remote);
    close_fd(&bridge->client.fd);
    close_fd(&bridge->remote.fd);
    text_free(&bridge->replies);
    bridge->relay->connections--;
    free(bridge);
}

static void on_replies(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct bridge *bridge = watcher->data;
    struct text *replies = &bridge->replies;
    uint8_t bytes[PACKET_MAX];
    ssize_t n = read(watcher->fd, bytes, sizeof(bytes));
    size_t start = !bridge->is_accepted; /* past the answer to the preamble */

    (void)loop, (void)events;
    if (n < 0 && errno == EAGAIN)
        return;
    if (n <= 0 || (start && bytes[0] != 0)) {
        bridge_free(bridge);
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

static bool connect_remote(struct bridge *bridge)
{
    struct direct_preamble preamble = { .mark = DIRECT_MARK, .port = htons(DNS_PORT) };
    int fd = unix_connect(bridge->relay->remote, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd < 0)
        return false;
    leave_strangers(bridge);
    ev_io_set(&bridge->remote, fd, EV_READ);
    ev_io_start(bridge->relay->loop, &bridge->remote);
    return send(fd, &preamble, sizeof(preamble), MSG_NOSIGNAL) == sizeof(preamble);
}

/* A query or a reply for which there is no room is lost, as it would be over UDP. */
static bool pass_query(const struct bridge *bridge, uint8_t *message, size_t length)
{
    message[0] = (uint8_t)(length >> 8);
    message[1] = (uint8_t)length;
    ssize_t n = send(bridge->remote.fd, message, LENGTH_SIZE + length, MSG_NOSIGNAL);
    return n < 0 ? errno == EAGAIN : (size_t)n == LENGTH_SIZE + length;
}

static void on_packet(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct bridge *bridge = watcher->data;
    uint8_t message[LENGTH_SIZE + PACKET_MAX], *packet = message + LENGTH_SIZE;
    ssize_t n = recv(watcher->fd, packet, PACKET_MAX, 0);
    bool is_open = n < 0 && errno == EAGAIN;

    (void)loop, (void)events;
    if (n > 0 && bridge->remote.fd >= 0)
        is_open = pass_query(bridge, message, (size_t)n);
    else if (n > 0)
        is_open =
            dns_token_matches(bridge->relay->token, packet, (size_t)n) && connect_remote(bridge);
    if (!is_open)
        bridge_free(bridge);
}

void dns_relay_adopt(void *context, int client)
{
    struct dns_relay *relay = context;
    size_t slot = relay->arrivals++ % COUNT_OF(relay->strangers);

    if (relay->strangers[slot])
        bridge_free(relay->strangers[slot]);
    if (relay->connections == CONNECTIONS_MAX) {
        close(client);
        return;
    }
    struct bridge *bridge = xalloc(sizeof(*bridge));
    bridge->relay = relay;
    bridge->slot = slot;
    relay->strangers[slot] = bridge;
    relay->connections++;
    ev_io_init(&bridge->client, on_packet, client, EV_READ);
    ev_io_init(&bridge->remote, on_replies, -1, 0);
    bridge->client.data = bridge->remote.data = bridge;
    ev_io_start(relay->loop, &bridge->client);
    on_packet(relay->loop, &bridge->client, EV_READ);
}
