/* Two sockets joined. Small amounts are copied; a busy direction is spliced through a pipe. An idle
 * tunnel holds neither buffer nor pipe. */
#pragma once

#include <ev.h>

#include "init/os/budget.h"
#include "policy/util/text.h"

enum gate {
    GATE_OPEN,
    GATE_WAIT, /* for more bytes */
    GATE_SHUT,
};

/* What is read from one socket, on its way to the other. */
struct flow {
    ev_io io; /* of the socket that it is read from */
    struct text held;
    int pipe[2];
    size_t piped;
    struct charge charge;
    bool is_bulk, at_end, done, has_moved, is_abortive;
};

struct tunnel {
    struct ev_loop *loop;
    struct flow flows[2]; /* from the client, and to it */
    ev_timer probe;
    bool broken;
    struct meter total, *meter; /* Both count the origin's socket; the second may be NULL. */

    /* If set, the client's bytes are held until this lets them through. The other way is open. */
    enum gate (*gate)(struct tunnel *tunnel, const struct text *first_bytes);
    bool (*client_has_closed)(struct tunnel *tunnel, int fd); /* if set, for socket_probe_peer() */
    void (*closed)(struct tunnel *tunnel);
};

/* Takes over both sockets. `tunnel` is zeroed, except that it may have callbacks, held bytes, a
 * meter and a budget. `closed` may be called before this returns. */
void tunnel_start(struct tunnel *tunnel, struct ev_loop *loop, int client, int origin,
                  void (*closed)(struct tunnel *));
void tunnel_abort(struct tunnel *tunnel); /* Resets both sockets, and calls `closed`. */

/* Whether closing sends a reset, so that a cut-off stream cannot pass for a whole one. */
void socket_set_abortive(int fd, bool abortive);
void socket_abort(int fd);

/* End of input does not tell a peer that has half closed from one that has gone. Call this every
 * PROBE_INTERVAL from then on. */
#define PROBE_INTERVAL 15.0
bool socket_probe_peer(int fd);

/* Makes a watcher wait for exactly these events, which may be none. */
void watch_for(struct ev_loop *loop, ev_io *watcher, int events);
