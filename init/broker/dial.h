/* From a host's name to a connected stream: resolve, check each address, connect to one that
 * passed, then go through the upstream proxy and TLS where those apply. */
#pragma once

#include "init/broker/http.h"
#include "init/broker/resolver.h"
#include "init/broker/stream.h"
#include "policy/net/upstream.h"
#include "policy/policy.h"

enum dial_status {
    DIAL_WAITING,
    DIAL_CLEARED, /* The addresses have passed and nothing is dialled yet. Call again. */
    DIAL_CONNECTED,
    DIAL_UNRESOLVED,
    DIAL_BLOCKED,
    DIAL_FAILED,
};

struct route {
    struct host host;
    const struct policy *policy;     /* judges the addresses; NULL if the operator chose the host */
    const struct upstream *upstream; /* or NULL */
    bool tunnels;                    /* through the upstream, rather than speaking HTTP to it */
    bool secure;
    struct host tls_name;
    enum roots roots;
};

struct dial {
    struct route route;
    struct address address; /* the one blocked, or connected to */
    struct text fault;      /* for DIAL_FAILED */

    struct ev_loop *loop;
    struct stream *stream;
    enum {
        STEP_RESOLVE,
        STEP_CONNECT,
        STEP_UPSTREAM,
        STEP_TLS
    } step;
    struct lookup *lookup;
    ev_io attempts[ANSWERS_MAX];
    size_t started;
    int last_error;
    bool without_pss;
    ev_timer stagger, deadline;
    struct http reply;
};

/* The stream's watcher is woken whenever dial_advance() is worth calling. */
struct dial *dial_start(struct ev_loop *loop, const struct route *route, struct stream *stream);
enum dial_status dial_advance(struct dial *dial);
void dial_free(struct dial *dial);
