#include <errno.h>
#include <stdlib.h>

#include "init/broker/judge.h"
#include "init/broker/record.h"
#include "init/broker/socks.h"

#define HEAD_PATIENCE    10.0
#define IDLE_PATIENCE    90.0
#define CLOSING_PATIENCE 10.0
#define TLS_HANDSHAKE    22

/* A stream is not read while this much waits to be parsed or to be written on. */
#define BUFFERED_MAX 65536

static void set_timer(struct session *session, double after)
{
    session->timer.repeat = after;
    ev_timer_again(broker.loop, &session->timer);
}

static void free_exchange(struct session *session)
{
    if (!session->exchange)
        return;
    http_free(&session->exchange->request);
    http_free(&session->exchange->response);
    text_free(&session->exchange->target);
    mask_free(&session->exchange->mask);
    free(session->exchange);
    session->exchange = NULL;
}

void session_drop_origin(struct session *session)
{
    stream_close(&session->origin, broker.loop);
    free(session->origin_route);
    session->origin_route = NULL;
}

void session_enter(struct session *session, enum phase phase)
{
    if (session->phase == PHASE_ASKING)
        question_close(session);
    if (phase != PHASE_DIALING) {
        dial_free(session->dial);
        session->dial = NULL;
    }
    session->phase = phase;

    /* Once bytes flow there is no limit: an event stream may pause for as long as it likes. */
    if (phase == PHASE_OPENING)
        set_timer(session, HEAD_PATIENCE);
    else if (phase == PHASE_ASKING)
        set_timer(session, ASK_PATIENCE + HEAD_PATIENCE);
    else if (phase == PHASE_CLOSING)
        set_timer(session, CLOSING_PATIENCE);
    else if (phase > PHASE_HEAD)
        set_timer(session, 0);
    if (phase == PHASE_CLOSING)
        session_drop_origin(session);
}

void session_abort(struct session *session)
{
    stream_flush(&session->client);
    socket_set_abortive(session->client.io.fd, true);
    if (stream_is_open(&session->origin))
        socket_set_abortive(session->origin.io.fd, true);
    session_enter(session, PHASE_DEAD);
}

void session_await_request(struct session *session)
{
    free_exchange(session);
    stream_trim(&session->client);
    stream_trim(&session->origin);
    session_enter(session, PHASE_HEAD);
    set_timer(session, IDLE_PATIENCE);
}

static void release(struct session *session)
{
    session_enter(session, PHASE_DEAD);
    free_exchange(session);
    stream_close(&session->client, broker.loop);
    session_drop_origin(session);
    session->caller->connections--;
    broker.counters->connections--;
    free(session);
}

static void on_tunnel_closed(struct tunnel *tunnel)
{
    release((struct session *)tunnel);
}

static void become_tunnel(struct session *session)
{
    struct tunnel *tunnel = &session->tunnel;

    tunnel->gate = judge_hello;
    tunnel->flows[0].held = session->client.in;
    tunnel->flows[1].held = session->client.out;
    session->client.in = session->client.out = (struct text){ 0 };
    text_add(&tunnel->flows[1].held, session->origin.in.data, session->origin.in.length);
    free_exchange(session);
    int client = stream_detach(&session->client, broker.loop);
    int origin = stream_detach(&session->origin, broker.loop);
    tunnel_start(tunnel, broker.loop, client, origin, on_tunnel_closed);
}

static void open_session(struct session *session)
{
    struct stream *client = &session->client;

    /* The handshake must not overtake our own reply to CONNECT. */
    if (client->in.length == 0 || !stream_flush(client))
        return;
    free_exchange(session);
    session->purpose = PURPOSE_REQUEST;
    if (session->is_inside && client->in.data[0] == TLS_HANDSHAKE) {
        client->tls = tls_as_server(client->io.fd, &session->host, &client->in);
        session_enter(session, client->tls ? PHASE_HANDSHAKE : PHASE_DEAD);
    } else if (!session->is_inside && !session->at_github_port &&
               client->in.data[0] == SOCKS_VERSION) {
        session->purpose = PURPOSE_SOCKS;
        session_enter(session, PHASE_SOCKS_GREETING);
    } else {
        session_enter(session, PHASE_HEAD);
    }
}

static void read_socks(struct session *session)
{
    struct stream *client = &session->client;
    const uint8_t *bytes = (const uint8_t *)text_string(&client->in);
    bool greeting = session->phase == PHASE_SOCKS_GREETING, acceptable = false;
    enum socks_code code = SOCKS_FAILED;
    size_t used = greeting ? socks_parse_greeting(bytes, client->in.length, &acceptable)
                           : socks_parse_request(bytes, client->in.length, &session->host, &code);

    if (used == 0)
        return;
    text_drop(&client->in, used);
    if (greeting) {
        socks_write_choice(&client->out, acceptable);
        session_enter(session, acceptable ? PHASE_SOCKS_REQUEST : PHASE_CLOSING);
    } else if (code == SOCKS_SUCCEEDED) {
        judge_tunnel(session);
    } else {
        log_refusal(session->caller, "the SOCKS request is not CONNECT to a valid host and port");
        socks_write_reply(&client->out, code);
        session_enter(session, PHASE_CLOSING);
    }
}

static void shake_hands(struct session *session)
{
    int r = tls_handshake(session->client.tls);

    if (r == 0) {
        session_await_request(session);
        stream_fill(&session->client);
    } else if (r != -EAGAIN) {
        AUTO_FREE char *reason = xformat("TLS with the app failed for the inspected host %s; its "
                                         "client must trust SSL_CERT_FILE and offer HTTP/1.1",
                                         session->host.name);

        log_refusal(session->caller, reason);
        session_enter(session, PHASE_DEAD);
    }
}

static void read_connect(struct session *session)
{
    struct http *request = &session->exchange->request;
    AUTO_TEXT struct text no_body = { 0 };
    const char *fault =
        host_parse(&session->host, text_string(&request->line), request->line.length, 443);

    session->purpose = PURPOSE_CONNECT;
    session_drop_origin(session);
    if (http_parse(request, &session->client.in, &no_body) != PARSED_END)
        reply_refusal(session, 400, "a CONNECT request has no body");
    else if (fault)
        judge_bad_host(session, fault);
    else
        judge_tunnel(session);
}

static void read_head(struct session *session)
{
    AUTO_TEXT struct text no_body = { 0 };

    /* A kept origin that closes, or speaks out of turn, is of no more use. */
    if (session->origin.ending || session->origin.in.length)
        session_drop_origin(session);
    if (session->client.in.length == 0 || session->client.out.length >= BUFFERED_MAX)
        return;
    if (!session->exchange) {
        session->exchange = xalloc(sizeof(*session->exchange));
        http_init(&session->exchange->request, HTTP_REQUEST);
        if (session->timer.repeat > HEAD_PATIENCE)
            set_timer(session, HEAD_PATIENCE);
    }
    struct http *request = &session->exchange->request;
    enum http_event event = http_parse(request, &session->client.in, &no_body);
    if (event == PARSE_TOO_LARGE)
        reply_refusal(session, 431,
                      "the request's head is over the limit of 64 KiB or 512 headers");
    else if (event == PARSE_MALFORMED)
        reply_refusal(session, 400, "the request is malformed, or its framing is ambiguous");
    else if (event == PARSED_HEAD && request->parser.method == HTTP_CONNECT && !session->is_inside)
        read_connect(session);
    else if (event == PARSED_HEAD)
        judge_request(session);
}

/* Closing with input unread would send a reset, which can destroy the reply on its way. */
static void close_gently(struct session *session)
{
    struct stream *client = &session->client;

    text_cut(&client->in, 0);
    if (!stream_shut(client, !session->ends_unannounced))
        return;
    socket_set_abortive(client->io.fd, false);
    if (client->ending)
        session_enter(session, PHASE_DEAD);
}

static void step(struct session *session)
{
    switch (session->phase) {
    case PHASE_OPENING:
        open_session(session);
        break;
    case PHASE_SOCKS_GREETING:
    case PHASE_SOCKS_REQUEST:
        read_socks(session);
        break;
    case PHASE_HANDSHAKE:
        shake_hands(session);
        break;
    case PHASE_HEAD:
        read_head(session);
        break;
    case PHASE_ASKING:
        judge_answer(session);
        break;
    case PHASE_DIALING:
        judge_dial(session, dial_advance(session->dial));
        break;
    case PHASE_EXCHANGE:
        exchange_advance(session);
        break;
    case PHASE_UPGRADED:
        exchange_advance_upgraded(session);
        break;
    case PHASE_CLOSING:
        close_gently(session);
        break;
    default:
        break;
    }
}

static bool reads_client(const struct session *session)
{
    return session->phase != PHASE_DIALING && session->client.in.length < BUFFERED_MAX &&
           session->origin.out.length < BUFFERED_MAX;
}

static bool reads_origin(const struct session *session)
{
    return session->origin.in.length < BUFFERED_MAX && session->client.out.length < BUFFERED_MAX;
}

static void advance(struct session *session)
{
    struct stream *client = &session->client;

    /* Until nothing changes: one read can hold several requests. */
    for (bool changed = true; changed && session->phase < PHASE_TUNNEL;) {
        enum phase phase = session->phase;
        size_t unparsed = client->in.length;

        step(session);
        size_t unsent = client->out.length + session->origin.out.length;
        if (session->phase < PHASE_TUNNEL) {
            stream_flush(client);
            stream_flush(&session->origin);
        }
        changed = session->phase != phase || client->in.length != unparsed ||
                  client->out.length + session->origin.out.length != unsent;
        if (!changed && client->ending && session->phase <= PHASE_ASKING && client->out.length == 0)
            session_enter(session, PHASE_DEAD);
    }
    if (session->phase == PHASE_TUNNEL) {
        become_tunnel(session);
    } else if (session->phase == PHASE_DEAD) {
        release(session);
    } else {
        if (client->ending && session->phase >= PHASE_EXCHANGE && !ev_is_active(&session->timer))
            set_timer(session, PROBE_INTERVAL);
        stream_watch(client, broker.loop, reads_client(session));
        stream_watch(&session->origin, broker.loop, reads_origin(session));
    }
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct session *session = watcher->data;
    bool is_client = watcher == &session->client.io;

    (void)loop;
    if ((events & EV_READ) && session->phase != (is_client ? PHASE_HANDSHAKE : PHASE_DIALING))
        stream_fill(is_client ? &session->client : &session->origin);

    /* A client that is still taking the reply, or still sending a refused body, gets its time. */
    if (session->phase == PHASE_CLOSING)
        set_timer(session, CLOSING_PATIENCE);
    advance(session);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct session *session = watcher->data;
    bool is_flowing = session->phase == PHASE_EXCHANGE || session->phase == PHASE_UPGRADED ||
                      session->client.out.length > 0;

    (void)loop, (void)events;
    if (is_flowing && !socket_peer_has_gone(session->client.io.fd))
        return;
    if (is_flowing)
        session_abort(session);
    else if (session->phase == PHASE_ASKING)
        session->question.answer = NOTE_UNANSWERED;
    else if (session->phase == PHASE_HEAD && session->exchange)
        reply_refusal(session, 408, "the request's head did not arrive within %g s", HEAD_PATIENCE);
    else
        session_enter(session, PHASE_DEAD);
    advance(session);
}

void session_start(int fd, struct caller *caller, bool at_github_port)
{
    struct session *session = xalloc(sizeof(*session));

    session->caller = caller;
    session->at_github_port = at_github_port;
    caller->connections++;
    broker.counters->connections++;
    stream_init(&session->client, on_ready, session);
    stream_init(&session->origin, on_ready, session);
    stream_attach(&session->client, fd);
    ev_init(&session->timer, on_timer);
    session->timer.data = session;
    session_enter(session, PHASE_OPENING);
    on_ready(broker.loop, &session->client.io, EV_READ); /* The request is usually there already. */
}
