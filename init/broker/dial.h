/* From a host's name to a connected stream: resolve, check each address, connect to one that
 * passed, then go through the upstream proxy and TLS where those apply. */
#pragma once

#include "init/broker/http1.h"
#include "init/broker/resolver.h"
#include "init/broker/turns.h"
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
    struct host host, tls_name, proxy;
    struct address peer; /* once it is known, if the policy judged it */
    bool is_trusted;     /* The operator chose the host, so its addresses are not judged. */
    bool is_chained;     /* through `proxy` */
    bool tunnels;        /* through the proxy, rather than speaking HTTP to it */
    bool secure, offers_h2;
    unsigned generation; /* of the configuration that chose it */
    enum roots roots;
};

struct dial {
    struct route route;
    struct address address; /* the one blocked, or connected to */
    struct text fault;      /* for DIAL_UNRESOLVED and DIAL_FAILED */
    int error;              /* the same, as an errno */
    struct stream stream;   /* for the caller to take, at DIAL_CONNECTED */

    struct stream *client;
    struct turns *turns;
    struct turn turn;
    struct charge charge; /* for the attempts */
    bool is_due;          /* The handshake may be able to go on. */
    enum {
        STEP_RESOLVE,
        STEP_CONNECT,
        STEP_UPSTREAM,
        STEP_TLS
    } step;
    struct lookup *lookup;
    ev_io attempts[ANSWERS_MAX];
    size_t started;
    ev_timer stagger, deadline;
    struct text authorization;
    struct http1 parser;
    struct message reply;
};

/* `client` is woken whenever dial_advance() is worth calling. The credentials may be NULL. */
struct dial *dial_start(const struct route *route, const char *proxy_credentials,
                        struct stream *client, struct turns *turns);
enum dial_status dial_advance(struct dial *dial, const struct policy *policy);
void dial_free(struct dial *dial); /* NULL is fine. */
