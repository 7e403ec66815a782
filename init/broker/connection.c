#include "init/broker/connection.h"

#include <errno.h>
#include <stdlib.h>

#include "init/broker/dns_server.h"
#include "init/broker/hello.h"
#include "init/broker/http1_server.h"
#include "init/broker/http2_server.h"
#include "init/broker/record.h"
#include "init/os/sock_diag.h"
#include "init/os/tunnel.h"
#include "policy/decide.h"

#define HEAD_PATIENCE    10.0
#define IDLE_PATIENCE    90.0
#define CLOSING_PATIENCE 10.0
#define TRIM_INTERVAL    2.0
#define TLS_HANDSHAKE    22

enum phase {
    PHASE_OPENING, /* The first byte chooses the front end, or inside a tunnel tells TLS from HTTP.
                    */
    PHASE_PREAMBLE,
    PHASE_NAMING,
    PHASE_HANDSHAKE,
    PHASE_IDLE,
    PHASE_HEAD,
    PHASE_EXCHANGE,
    PHASE_HTTP2,
    PHASE_CONNECTING,
    PHASE_DNS,
    PHASE_CLOSING, /* Our last words go out, and what the client still sends is dropped. */
    PHASE_TUNNEL,
    PHASE_CLOSED,
};

struct connection {
    struct tunnel tunnel; /* first, so that its callbacks can find the connection */
    LIST_ENTRY(connection) link;
    struct client client;
    enum broker_port port;
    const struct front_end *front_end;
    struct preamble preamble;
    enum phase phase;
    ev_timer timer;
    struct address peer;  /* of its tunnel, as in struct request */
    ev_tstamp opened;     /* its tunnel, or else itself */
    struct meter meter;   /* of the client's stream since then */
    struct host in_hello; /* another host that its tunnel was let through to; or zero */
    struct turn turn;     /* to shake hands, or to begin a request */
    struct request *request;
    struct http1_server http1;
    struct http2_server *http2;
    struct dns_server dns;
    bool ends_unannounced; /* as the origin did */
};

static void set_timer(struct connection *connection, double after)
{
    connection->timer.repeat = after;
    ev_timer_again(connection->client.stream.loop, &connection->timer);
}

static enum phase abort_connection(struct connection *connection)
{
    stream_flush(&connection->client.stream);
    socket_set_abortive(connection->client.stream.io.fd, true);
    if (connection->request)
        connection->request->exchange.client_ending = ENDING_BROKEN;
    return PHASE_CLOSED;
}

static enum phase open_connection(struct connection *connection)
{
    struct client *client = &connection->client;
    struct stream *stream = &client->stream;

    /* The handshake must not overtake our own answer to the tunnel. */
    if (stream->in.length == 0 || !stream_flush(stream))
        return PHASE_OPENING;
    stream->meter = &connection->meter;
    connection->meter.read = stream->in.length;
    if (!client->is_inspected) {
        connection->front_end =
            front_end_for(client->app, connection->port, (uint8_t)stream->in.data[0]);
        return connection->front_end->read_preamble ? PHASE_PREAMBLE : PHASE_IDLE;
    }
    if (stream->in.data[0] != TLS_HANDSHAKE)
        return PHASE_IDLE;
    connection->meter.read = 0;
    return PHASE_HANDSHAKE;
}

static enum phase read_preamble(struct connection *connection)
{
    static const enum phase next[] = {
        [PREAMBLE_INCOMPLETE] = PHASE_PREAMBLE,
        [PREAMBLE_UNNAMED] = PHASE_NAMING,
        [PREAMBLE_READ] = PHASE_CONNECTING,
        [PREAMBLE_REJECTED] = PHASE_CLOSING,
        [PREAMBLE_DNS] = PHASE_DNS,
    };

    connection->request->is_tunnel = true;
    return next[connection->front_end->read_preamble(connection->request, &connection->preamble)];
}

static enum phase shake_hands(struct connection *connection)
{
    struct client *client = &connection->client;
    struct stream *stream = &client->stream;
    struct turns *turns = &client->app->turns;

    if (!turn_take_room(&connection->turn, turns, stream, stream->charge.memory)) {
        record_wait(client->app);
        return PHASE_HANDSHAKE;
    }
    if (!turn_take_time(&connection->turn, turns, stream))
        return PHASE_HANDSHAKE;
    if (!stream->tls) {
        set_timer(connection, HEAD_PATIENCE);
        stream->tls = tls_as_server(stream->io.fd, &client->host, &stream->in);
    }
    if (!stream->tls)
        return PHASE_CLOSED;
    tls_offer_h2(stream->tls);
    int r = tls_handshake(stream->tls);
    if (r == -EAGAIN)
        return PHASE_HANDSHAKE;
    if (r == 0) {
        stream_fill(&client->stream);
        return tls_chose_h2(client->stream.tls) ? PHASE_HTTP2 : PHASE_IDLE;
    }
    AUTO_TEXT struct text reason = { 0 };
    text_printf(&reason, "TLS with the app failed for the inspected host %s: ", client->host.name);
    tls_explain(&reason, client->stream.tls);
    text_puts(&reason, "; its client must trust SSL_CERT_FILE");
    record_refusal(client->app->broker, client->app, reason.data);
    return PHASE_CLOSED;
}

static enum phase await_request(struct connection *connection)
{
    struct stream *stream = &connection->client.stream;

    stream_trim(stream);
    if (stream->in.length == 0 || stream->out.length >= BUFFERED_MAX ||
        !turn_take_time(&connection->turn, &connection->client.app->turns, stream))
        return PHASE_IDLE;
    http1_server_begin(&connection->http1);
    return PHASE_HEAD;
}

/* A head that comes in parts has its verdict in a later turn than the one that it began in. */
static enum phase read_head(struct connection *connection)
{
    struct stream *stream = &connection->client.stream;

    if (connection->http1.parser.head_size && stream->in.length &&
        !turn_take_time(&connection->turn, &connection->client.app->turns, stream))
        return PHASE_HEAD;
    if (!http1_server_read_head(&connection->http1, connection->request, connection->front_end))
        return PHASE_HEAD;
    return connection->request->is_tunnel ? PHASE_CONNECTING : PHASE_EXCHANGE;
}

static enum phase relay_exchange(struct connection *connection)
{
    struct request *request = connection->request;

    request_advance(request);
    switch (http1_server_relay(&connection->http1, request)) {
    case HTTP1_WAITING:
        return PHASE_EXCHANGE;
    case HTTP1_DONE:
        return PHASE_IDLE;
    case HTTP1_CLOSE:
        connection->ends_unannounced = request->exchange.reply.ending == ENDING_UNANNOUNCED;
        return PHASE_CLOSING;
    case HTTP1_ABORT:
        break;
    }
    return abort_connection(connection);
}

static enum phase serve_http2(struct connection *connection)
{
    return http2_server_advance(connection->http2) ? PHASE_HTTP2 : PHASE_CLOSING;
}

static void answer_tunnel(struct connection *connection)
{
    if (!connection->preamble.is_answered)
        connection->front_end->answer_tunnel(connection->request, &connection->client.stream.out);
    connection->preamble.is_answered = true;
}

static enum phase await_tunnel(struct connection *connection)
{
    struct request *request = connection->request;
    struct client *client = &connection->client;

    request_advance(request);
    if (request->phase == REQUEST_ASKING || request->phase == REQUEST_QUEUED ||
        request->phase == REQUEST_DIALING)
        return PHASE_CONNECTING;
    if (request->phase == REQUEST_ANSWERED && connection->preamble.is_answered)
        return abort_connection(connection);
    answer_tunnel(connection);
    client->host = request->host;
    connection->peer = request->peer;
    connection->opened = ev_now(client->stream.loop);
    if (request->phase == REQUEST_ANSWERED)
        return PHASE_CLOSING;
    if (request->phase == REQUEST_CONNECTED)
        return PHASE_TUNNEL;
    connection->front_end = connection->front_end->inside;
    client->is_inspected = true;
    client->stream.meter = NULL;
    connection->meter = (struct meter){ 0 };
    return PHASE_OPENING;
}

/* It outlasts a client that has left, so that lookups in flight still count against the app. */
static enum phase serve_dns(struct connection *connection)
{
    struct stream *stream = &connection->client.stream;

    dns_server_advance(&connection->dns, connection->client.app, stream);
    return stream->ending && connection->dns.pending_count == 0 ? PHASE_CLOSING : PHASE_DNS;
}

/* Closing with input unread would send a reset, which can destroy the reply on its way. */
static enum phase close_gently(struct connection *connection)
{
    struct stream *stream = &connection->client.stream;

    origin_pool_clear(&connection->client.origins, &connection->client.app->origins);
    text_cut(&stream->in, 0);
    if (!stream_shut(stream, !connection->ends_unannounced))
        return PHASE_CLOSING;
    socket_set_abortive(stream->io.fd, false);
    return stream->ending ? PHASE_CLOSED : PHASE_CLOSING;
}

/* Once bytes flow there is no limit: an event stream may pause for as long as it likes. */
static const struct {
    enum phase (*step)(struct connection *); /* NULL once the socket is no longer ours to serve */
    double patience;
    bool has_request;
    bool awaits_client; /* so it is over if the client has ended */
} phases[] = {
    [PHASE_OPENING] = { open_connection, HEAD_PATIENCE, false, true },
    [PHASE_PREAMBLE] = { read_preamble, HEAD_PATIENCE, true, true },
    [PHASE_NAMING] = { read_preamble, 0, true, false },
    [PHASE_HANDSHAKE] = { shake_hands, HEAD_PATIENCE, false, true },
    [PHASE_IDLE] = { await_request, IDLE_PATIENCE, false, true },
    [PHASE_HEAD] = { read_head, HEAD_PATIENCE, true, true },
    [PHASE_EXCHANGE] = { relay_exchange, 0, true, false },
    [PHASE_HTTP2] = { serve_http2, IDLE_PATIENCE, false, false },
    [PHASE_CONNECTING] = { await_tunnel, 0, true, false },
    [PHASE_DNS] = { serve_dns, 0, false, false },
    [PHASE_CLOSING] = { close_gently, CLOSING_PATIENCE, false, false },
    [PHASE_TUNNEL] = { NULL, 0, true, false },
    [PHASE_CLOSED] = { NULL, 0, false, false },
};

static void drop_request(struct connection *connection)
{
    request_free(connection->request);
    connection->request = NULL;
}

/* The one place where the phase changes. */
static void enter(struct connection *connection, enum phase phase)
{
    connection->phase = phase;
    set_timer(connection, phase == PHASE_NAMING || phase == PHASE_CONNECTING
                              ? connection->preamble.patience
                              : phases[phase].patience);
    if (!phases[phase].has_request)
        drop_request(connection);
    else if (!connection->request)
        connection->request = request_new(&connection->client);
    http2_server_free(connection->http2);
    connection->http2 =
        phase == PHASE_HTTP2 ? http2_server_new(&connection->client, connection->front_end) : NULL;
}

/* One that got nowhere has only its denial in the log. */
static void record_end(const struct connection *connection)
{
    const struct client *client = &connection->client;
    struct meter total = connection->tunnel.total, own = connection->meter;

    if (connection->phase == PHASE_TUNNEL)
        record_closed(client->app, &client->host, total.written, total.read, connection->opened);
    else if (client->is_inspected || client->has_forwarded)
        record_closed(client->app, client->is_inspected ? &client->host : NULL, own.read,
                      own.written, connection->opened);
}

static void connection_free(struct connection *connection)
{
    struct client *client = &connection->client;

    drop_request(connection);
    record_end(connection);
    enter(connection, PHASE_CLOSED);
    origin_pool_clear(&client->origins, &client->app->origins);
    turn_cancel(&connection->turn);
    dns_server_free(&connection->dns, client->app);
    stream_close(&client->stream);
    client->app->connection_count--;
    client->app->usage->connections--;
    LIST_REMOVE(connection, link);
    free(connection);
}

static void on_tunnel_closed(struct tunnel *tunnel)
{
    connection_free((struct connection *)tunnel);
}

void connections_record_open(const struct broker *broker)
{
    for (struct connection *each = LIST_FIRST(&broker->connections); each;
         each = LIST_NEXT(each, link)) {
        const struct client *client = &each->client;

        for (struct request *r = LIST_FIRST(&client->requests); r; r = LIST_NEXT(r, link))
            if (r->admitted > 0)
                record_request_ended(client->app, &r->host, &r->exchange, r->admitted);
        record_end(each);
    }
}

/* One address often serves many names, and the hello chooses among them. */
static enum gate check_hello(struct tunnel *tunnel, const struct text *first_bytes)
{
    struct connection *connection = (struct connection *)tunnel;
    const struct client *client = &connection->client;
    const struct policy *policy = client->app->policy;
    struct host named;
    enum hello hello = hello_parse((const uint8_t *)first_bytes->data, first_bytes->length,
                                   client->host.port, &named);

    if (hello == HELLO_INCOMPLETE)
        return GATE_WAIT;
    if (hello == HELLO_MALFORMED) {
        record_host_denied(client->app, &client->host, "the TLS hello is malformed");
        return GATE_SHUT;
    }
    if (hello != HELLO_NAMED || host_equal(&named, &client->host))
        return GATE_OPEN;
    if (decide_host(policy, &named).effect == EFFECT_ALLOW && !host_is_inspected(policy, &named)) {
        connection->in_hello = named;
        return GATE_OPEN;
    }

    AUTO_FREE char *reason = xformat("named in the TLS hello of a tunnel to %s", client->host.name);
    AUTO_FREE char *capability = capability_for_host(&named);
    record_host_denied(client->app, &named, reason);
    record_missing(client->app, capability);
    return GATE_SHUT;
}

/* A socket that is closed with data unsent lingers for minutes, and says nothing. It has no owner.
 */
static bool client_has_closed(struct tunnel *tunnel, int fd)
{
    const struct broker *broker = ((const struct connection *)tunnel)->client.app->broker;

    return socket_probe_peer(fd) ||
           (broker->sees_owners && !sock_diag_peer_owner(fd, &(uid_t){ 0 }));
}

static void start_tunnel(struct connection *connection, struct stream *origin)
{
    struct stream *client = &connection->client.stream;
    struct tunnel *tunnel = &connection->tunnel;

    tunnel->meter = origin->meter;
    tunnel->total.read = origin->in.length;
    tunnel->gate = check_hello;
    tunnel->client_has_closed = client_has_closed;
    tunnel->flows[0].charge.budget = tunnel->flows[1].charge.budget = client->charge.budget;
    tunnel->flows[0].charge.is_narrow = client->charge.is_narrow;
    tunnel->flows[0].held = client->in;
    tunnel->flows[1].held = client->out;
    client->in = client->out = (struct text){ 0 };
    text_add(&tunnel->flows[1].held, origin->in.data, origin->in.length);
    int origin_fd = stream_detach(origin);
    drop_request(connection);
    int client_fd = stream_detach(client);
    tunnel_start(tunnel, client->loop, client_fd, origin_fd, on_tunnel_closed);
}

static bool request_is(const struct connection *connection, enum request_phase phase)
{
    return connection->request && connection->request->phase == phase;
}

static bool client_has_left(const struct connection *connection)
{
    const struct stream *stream = &connection->client.stream;

    return stream->ending && stream->out.length == 0 && !connection->turn.queue &&
           (phases[connection->phase].awaits_client || request_is(connection, REQUEST_ASKING));
}

static bool wants_input(const struct connection *connection)
{
    size_t unparsed = connection->client.stream.in.length;

    if (connection->phase == PHASE_DNS)
        return dns_server_wants_input(&connection->dns, unparsed);
    return unparsed < BUFFERED_MAX && !connection->turn.queue &&
           !request_is(connection, REQUEST_QUEUED) && !request_is(connection, REQUEST_DIALING);
}

static void advance(struct connection *connection)
{
    struct stream *stream = &connection->client.stream;

    /* Until nothing changes: one read can hold several requests. */
    for (bool changed = true; changed && phases[connection->phase].step;) {
        size_t unparsed = stream->in.length;
        enum phase next = phases[connection->phase].step(connection);
        size_t unsent = stream->out.length;

        if (next == connection->phase)
            stream_flush(stream);
        changed = stream->in.length != unparsed || stream->out.length != unsent;
        if (!changed && next == connection->phase && client_has_left(connection))
            next = PHASE_CLOSED;
        if (next != connection->phase) {
            enter(connection, next);
            changed = true;
        }
    }
    if (connection->phase == PHASE_TUNNEL && connection->request) {
        start_tunnel(connection, &connection->request->dial->stream);
    } else if (connection->phase == PHASE_CLOSED) {
        connection_free(connection);
    } else {
        bool reads = wants_input(connection);

        if ((stream->ending || !reads) && !ev_is_active(&connection->timer))
            set_timer(connection, PROBE_INTERVAL);
        stream_watch(stream, reads);
    }
}

/* A stream gives back its spare memory when it next runs, and a quiet one may not for hours. */
static void trim_streams(struct app *app)
{
    ev_tstamp now = ev_now(app->broker->loop);

    if (!budget_is_tight(&app->budget) || now < app->trimmed_at + TRIM_INTERVAL)
        return;
    app->trimmed_at = now;
    origin_pool_wake(&app->origins);
    for (struct connection *each = LIST_FIRST(&app->broker->connections); each;
         each = LIST_NEXT(each, link)) {
        if (each->client.app == app && each->phase != PHASE_TUNNEL &&
            each->phase != PHASE_CLOSING) {
            stream_wake(&each->client.stream);
            origin_pool_wake(&each->client.origins);
        }
    }
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct connection *connection = watcher->data;

    (void)loop;
    trim_streams(connection->client.app);
    if ((events & EV_READ) && connection->phase != PHASE_HANDSHAKE)
        stream_fill(&connection->client.stream);

    /* A client that is still taking the reply, or still sending a refused body, gets its time. */
    if (connection->phase == PHASE_CLOSING)
        set_timer(connection, CLOSING_PATIENCE);
    else if (connection->phase == PHASE_EXCHANGE && (events & EV_READ))
        set_timer(connection, 0);
    advance(connection);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct connection *connection = watcher->data;
    struct stream *stream = &connection->client.stream;

    (void)loop, (void)events;
    if (connection->phase == PHASE_NAMING) {
        connection->preamble.is_overdue = true;
    } else if (connection->phase == PHASE_CONNECTING && connection->preamble.patience > 0 &&
               !connection->preamble.is_answered) {
        answer_tunnel(connection);
        set_timer(connection, 0);
    } else if (phases[connection->phase].patience == 0 || stream->out.length > 0 ||
               connection->turn.queue) {
        if (connection->port == PORT_DNS || !client_has_closed(&connection->tunnel, stream->io.fd))
            return;
        enter(connection, abort_connection(connection));
    } else if (connection->phase == PHASE_HTTP2) {
        http2_server_end_if_idle(connection->http2);
    } else if (connection->phase == PHASE_HEAD) {
        request_refuse(connection->request, 408, "the request's head did not arrive within %g s",
                       HEAD_PATIENCE);
        enter(connection, PHASE_EXCHANGE);
    } else {
        enter(connection, PHASE_CLOSED);
    }
    advance(connection);
}

void connection_start(struct app *app, int fd, enum broker_port port)
{
    struct connection *connection = xalloc(sizeof(*connection));
    struct stream *stream = &connection->client.stream;

    connection->client.app = app;
    connection->port = port;
    app->connection_count++;
    connection->opened = ev_now(app->broker->loop);
    app->usage->connections++;
    app->usage->accepted++;
    LIST_INSERT_HEAD(&app->broker->connections, connection, link);
    stream_init(stream, app->broker->loop, on_ready, connection);
    stream->charge.budget = &app->budget;
    stream_attach(stream, fd);
    ev_init(&connection->timer, on_timer);
    connection->timer.data = connection;
    connection->dns.has_packets = port == PORT_DNS;
    enter(connection, port == PORT_DNS ? PHASE_DNS : PHASE_OPENING);
    on_ready(stream->loop, &stream->io, EV_READ); /* The request is usually there already. */
}

static void cut_off(struct connection *connection)
{
    if (connection->phase == PHASE_TUNNEL) {
        tunnel_abort(&connection->tunnel);
    } else {
        abort_connection(connection);
        connection_free(connection);
    }
}

void connections_abort(struct broker *broker)
{
    for (struct connection *each = LIST_FIRST(&broker->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        cut_off(each);
    }
}

/* Returns the host of its tunnel that it may no longer reach, or NULL. */
static const struct host *find_revoked(const struct connection *connection,
                                       const struct policy *before)
{
    const struct client *client = &connection->client;
    const struct host *hosts[] = { &client->host, &connection->in_hello };

    if (connection->phase != PHASE_TUNNEL && !client->is_inspected)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (hosts[i]->port &&
            is_revoked(before, client->app->policy, &(struct egress_query){ .host = hosts[i] },
                       &connection->peer))
            return hosts[i];
    return NULL;
}

void connections_reconsider(struct app *app, const struct policy *before)
{
    for (struct connection *each = LIST_FIRST(&app->broker->connections), *next; each;
         each = next) {
        struct client *client = &each->client;

        next = LIST_NEXT(each, link);
        if (client->app != app)
            continue;
        const struct host *revoked = find_revoked(each, before);
        if (revoked) {
            record_host_denied(app, revoked, REVOKED);
            cut_off(each);
            continue;
        }
        for (struct request *request = LIST_FIRST(&client->requests); request;
             request = LIST_NEXT(request, link))
            request_reconsider(request, before);
    }
}
