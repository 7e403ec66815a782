/* One thing that an app asks for, a tunnel or an HTTP request, from its verdict to its origin. It
 * knows no protocol: whoever makes it fills in the host and the message, and sends on the reply. */
#pragma once

#include "init/broker/filters.h"
#include "init/broker/origin.h"
#include "init/broker/question.h"
#include "init/broker/spool.h"
#include "policy/egress.h"

/* What the requests of one connection share. */
struct client {
    struct app *app;
    struct stream stream; /* woken whenever request_advance() is worth calling */
    struct origin_pool origins;
    LIST_HEAD(, request) requests;
    struct host host;  /* of its tunnel, once it has one */
    bool is_inspected; /* Its requests come out of that tunnel. */
    bool host_is_logged;
    bool is_multiplexed;
    bool has_forwarded; /* a request */

    /* Its requests wait for the first dial, whose origin may be able to serve them all. */
    size_t dial_count;
    bool dials_apart;

    bool is_direct; /* It hears only an errno, so the log must give the fix. */
};

enum request_phase {
    REQUEST_NEW,
    REQUEST_ASKING,
    REQUEST_SPOOLING, /* until it has the whole body, which a signature covers */
    REQUEST_QUEUED,   /* for its app to have memory, or behind the dial of another */
    REQUEST_DIALING,
    REQUEST_FORWARDING,
    REQUEST_ANSWERED,  /* by the broker itself; `exchange.reply` is whole */
    REQUEST_CONNECTED, /* a tunnel: take `dial->stream` */
    REQUEST_INSPECTED, /* a tunnel that ends here */
};

struct request {
    struct client *client;
    struct host host;
    bool is_tunnel;
    bool is_secure; /* The origin is to be reached over TLS. */
    struct exchange exchange;

    LIST_ENTRY(request) link;
    struct address peer; /* that was judged and dialled; zero if none was */
    enum request_phase phase;
    char *refusal; /* in one line that is safe to show; or NULL */
    int error;     /* the refusal of a tunnel, as an errno */
    struct question *question;
    struct dial *dial;
    struct origin *origin;
    struct filters filters;
    struct turn turn;
    struct charge charge;
    struct spool spool;
    ev_tstamp admitted; /* when, if it is an HTTP request that has passed */
    bool is_filtered, is_retried;
};

struct request *request_new(struct client *client);
void request_free(struct request *request); /* NULL is fine. */

void request_start(struct request *request);
void request_advance(struct request *request);

/* Call it after adding to the request's body or taking from the reply. */
void request_wake_origin(struct request *request);

#define REVOKED "the grant that it relied on was revoked"

/* Whether what passed `before` has lost its grant, or would now be denied, or be asked about
 * although it was not. */
bool is_revoked(const struct policy *before, const struct policy *now,
                const struct egress_query *query, const struct address *peer);

/* After a new configuration: ends the request if it is revoked, lets it go on if it was waiting for
 * a host that is now granted, and masks new credentials in the rest of its reply. */
void request_reconsider(struct request *request, const struct policy *before);

/* Each replaces whatever reply there was. Only request_deny() writes to the log. */
void request_answer(struct request *request, unsigned status, const char *type, const char *body);
void request_refuse(struct request *request, unsigned status, const char *format, ...) PRINTF(3, 4);
void request_deny(struct request *request, const char *reason);
