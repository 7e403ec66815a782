/* The egress broker's own structures. One event loop serves every connection as a session:
 *
 *   broker.c    accepts, and asks the kernel which app is calling
 *   session.c   moves a session through its phases
 *   judge_*.c   decide on hosts, requests and addresses
 *   record.c    writes the audit lines
 *   exchange.c  forwards one HTTP request and its reply
 *   replies.c   what the broker itself says to a client
 */
#pragma once

#include <sys/queue.h>

#include "init/broker/dial.h"
#include "init/broker/websocket.h"
#include "init/ipc/channel.h"
#include "init/ipc/remote_boot.h"
#include "init/os/tunnel.h"
#include "policy/util/mask.h"

struct caller {
    size_t index;
    const struct policy *policy;
    struct strings values, stand_ins; /* one of each for each credential */
    size_t connections;
};

struct broker {
    struct ev_loop *loop;
    struct broker_counters *counters;
    struct caller *callers;
    bool identifies_callers, can_ask, notes_denied, notes_used, traces_denials;
    struct upstream *upstream; /* or NULL */
    char *bypass;
    struct host *github; /* where api.github.com is really dialled, or NULL */
    char *boot_answer;   /* for containers, under --serve-egress */
};

extern struct broker broker;

enum phase {
    PHASE_OPENING, /* The first byte tells SOCKS from HTTP, and inside a tunnel TLS from HTTP. */
    PHASE_SOCKS_GREETING,
    PHASE_SOCKS_REQUEST,
    PHASE_HANDSHAKE,
    PHASE_HEAD,
    PHASE_ASKING,
    PHASE_DIALING,
    PHASE_EXCHANGE,
    PHASE_UPGRADED,
    PHASE_CLOSING, /* Our last words go out, and what the client still sends is dropped. */
    PHASE_TUNNEL,
    PHASE_DEAD,
};

enum purpose {
    PURPOSE_REQUEST,
    PURPOSE_CONNECT,
    PURPOSE_SOCKS,
};

struct exchange {
    struct http request, response;
    struct text target; /* as it will be sent */
    bool secure;        /* The origin is to be reached over TLS. */
    bool reuses_origin, offers_upgrade;
    bool request_done, response_started, response_done;
    bool closes; /* The client's connection ends with this reply. */
    enum framing reply_framing;
    struct mask mask;
    struct frames frames; /* from the origin, once it has upgraded */
};

struct question {
    uint64_t ticket;
    const struct rule *rule;
    char *text;
    bool is_put;           /* Init has it. */
    enum note_kind answer; /* NOTE_ASK until there is one */
    TAILQ_ENTRY(session) link;
};

struct session {
    struct tunnel tunnel; /* first, so that its callbacks can find the session */
    struct caller *caller;
    bool at_github_port;
    enum phase phase;
    enum purpose purpose;
    struct stream client, origin;
    struct host host; /* of the tunnel, or of the current request */
    bool is_inside;   /* an inspected tunnel to `host` */
    bool host_is_logged;
    bool ends_unannounced;      /* as the origin did */
    struct route *origin_route; /* of the open origin stream, while it can be used again */
    struct exchange *exchange;
    struct dial *dial;
    ev_timer timer;
    struct question question; /* in PHASE_ASKING */
};

static inline const struct policy *policy_of(const struct session *session)
{
    return session->caller->policy;
}

/* session.c */
void session_start(int fd, struct caller *caller, bool at_github_port);
void session_enter(struct session *session, enum phase phase);
void session_abort(struct session *session); /* with a reset */
void session_await_request(struct session *session);
void session_drop_origin(struct session *session);

/* exchange.c */
void exchange_begin(struct session *session);
void exchange_advance(struct session *session);
void exchange_advance_upgraded(struct session *session);

/* replies.c */
void reply_established(struct session *session);
void reply_with(struct session *session, unsigned status, const char *hint, const char *type,
                const char *body);
void reply_refusal(struct session *session, unsigned status, const char *format, ...) PRINTF(3, 4);
void reply_and_close(int fd, unsigned status, const char *text); /* with no session */
