/* Where any process can connect, a connection waits here until its first packet has said who it is.
 * A real client sends that at once, so only strangers stay long enough to be pushed out. */
#pragma once

#include <ev.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* Takes over the socket. A long packet has been cut. */
typedef void lobby_fn(void *context, int fd, const uint8_t *packet, size_t length);

struct lobby {
    struct ev_loop *loop;
    lobby_fn *on_packet;
    void *context;
    TAILQ_HEAD(, visitor) visitors;
    size_t count;
};

void lobby_init(struct lobby *lobby, struct ev_loop *loop, lobby_fn *on_packet, void *context);
void lobby_admit(struct lobby *lobby, int fd); /* Takes over the socket. */
void lobby_clear(struct lobby *lobby);
