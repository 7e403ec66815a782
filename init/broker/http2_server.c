#include "init/broker/http2_server.h"

#include <stdlib.h>

#include "init/broker/http2.h"
#include "init/broker/record.h"

/* For each app, over all its connections. A stream that is reset has cost us a verdict, and perhaps
 * the origin a request. */
#define STREAMS_MAX       1024
#define RESETS_AT_ONCE    2000.0
#define RESETS_PER_SECOND 200.0

/* gRPC's status codes. */
#define GRPC_PERMISSION_DENIED "7"
#define GRPC_UNAVAILABLE       "14"

struct http2_server {
    struct http2 http2; /* first, so that the one is found from the other */
    struct client *client;
    const struct front_end *front_end;
    struct turn turn; /* to judge a stream: a few bytes of HPACK can repeat a long path */
    bool was_used, is_ending;
};

struct incoming_stream {
    struct http2_stream stream; /* likewise */
    struct request *request;
    struct message sending; /* the part of the reply that has been through the filters */
    bool is_started, has_replied;
};

static struct http2_stream *open_stream(struct http2 *http2)
{
    struct http2_server *server = (struct http2_server *)http2;
    struct app *app = server->client->app;

    if (app->stream_count == STREAMS_MAX) {
        record_refusal(app->broker, app,
                       "this app is at the limit of 1024 HTTP/2 streams; close some");
        return NULL;
    }
    struct incoming_stream *incoming = xalloc(sizeof(*incoming));
    incoming->request = request_new(server->client);
    incoming->stream.in = &incoming->request->exchange.request;
    incoming->stream.out = &incoming->sending;
    app->stream_count++;
    return &incoming->stream;
}

static void close_stream(struct http2_server *server, struct incoming_stream *incoming,
                         uint32_t error)
{
    struct exchange *exchange = &incoming->request->exchange;

    if (!exchange->upload_is_over)
        exchange->client_ending = ENDING_BROKEN;
    http2_remove(&server->http2, &incoming->stream, error);
    request_free(incoming->request);
    message_free(&incoming->sending);
    free(incoming);
    server->client->app->stream_count--;
}

struct http2_server *http2_server_new(struct client *client, const struct front_end *front_end)
{
    struct http2_server *server = xalloc(sizeof(*server));

    server->client = client;
    server->front_end = front_end;
    server->http2.open = open_stream;
    client->is_multiplexed = true;
    http2_init(&server->http2, &client->stream);
    return server;
}

void http2_server_free(struct http2_server *server)
{
    if (!server)
        return;
    EACH_STREAM (stream, &server->http2)
        close_stream(server, (struct incoming_stream *)stream, NGHTTP2_CANCEL);
    turn_cancel(&server->turn);
    http2_free(&server->http2);
    free(server);
}

static void end_connection(struct http2_server *server, uint32_t error)
{
    server->is_ending = true;
    if (nghttp2_session_terminate_session(server->http2.session, error) < 0)
        server->http2.has_failed = true;
}

static void charge_reset(struct http2_server *server)
{
    struct app *app = server->client->app;
    ev_tstamp now = ev_now(app->broker->loop);

    if (app->resets_paid_at < now)
        app->resets_paid_at = now;
    if (app->resets_paid_at - now < RESETS_AT_ONCE / RESETS_PER_SECOND) {
        app->resets_paid_at += 1 / RESETS_PER_SECOND;
    } else if (!server->is_ending) {
        record_refusal(app->broker, app, "this app resets more than 200 HTTP/2 streams a second");
        end_connection(server, NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

/* A rule is written for DELETE, and some origins would take "delete" for that. */
static void start_request(struct http2_server *server, struct incoming_stream *incoming)
{
    struct request *request = incoming->request;
    const struct head *head = &request->exchange.request.head;

    if (!turn_take_time(&server->turn, &server->client->app->turns, server->http2.stream))
        return;
    incoming->is_started = true;
    if (incoming->stream.is_too_large)
        request_refuse(request, 431, HEAD_TOO_LARGE);
    else if (!made_of(text_string(&head->method), UPPERCASE "-_") || !head_is_clean(head))
        request_refuse(request, 400, "the request is malformed");
    else
        server->front_end->route(request);
}

/* A gRPC client shows no body, so it gets our words in the place where it looks for them. */
static void restate_for_grpc(struct request *request)
{
    struct message *reply = &request->exchange.reply;
    const char *code = reply->head.status == 403 ? GRPC_PERMISSION_DENIED : GRPC_UNAVAILABLE;
    AUTO_TEXT struct text words = { 0 };

    text_puts(&words, "agent-init: ");
    for (const uint8_t *c = (const uint8_t *)request->refusal; *c; c++)
        text_printf(&words, *c == '%' || *c > '~' ? "%%%02X" : "%c", *c);
    message_compose(reply, 200, "application/grpc", "");
    reply->head.framing = FRAMING_NONE;
    fields_add(&reply->head.fields, "grpc-status", code);
    fields_add(&reply->head.fields, "grpc-message", words.data);
}

static void take_body(struct incoming_stream *incoming)
{
    struct request *request = incoming->request;
    struct message *reply = &request->exchange.reply, *sending = &incoming->sending;

    if (sending->body.length || sending->ending)
        return;
    if (reply->body.length)
        request_wake_origin(request);
    filters_apply_to_body(&request->filters, reply);
    buffer_move(&sending->body, &reply->body);

    /* HTTP/2 cannot pass on a missing close_notify, and most clients overlook one. */
    sending->ending = reply->ending == ENDING_UNANNOUNCED ? ENDING_CLEAN : reply->ending;
    if (reply->ending) {
        sending->trailers = reply->trailers;
        reply->trailers = (struct fields){ 0 };
    }
}

static void send_reply(struct http2_server *server, struct incoming_stream *incoming)
{
    struct request *request = incoming->request;
    struct exchange *exchange = &request->exchange;

    if (exchange->interim.status) {
        filters_apply_to_head(&request->filters, &exchange->interim);
        http2_send_reply(&server->http2, &incoming->stream, &exchange->interim);
        head_free(&exchange->interim);
        request_wake_origin(request);
    }
    if (incoming->has_replied) {
        take_body(incoming);
    } else if (exchange->reply.head.status) {
        if (request->refusal && head_is_grpc(&exchange->request.head))
            restate_for_grpc(request);
        if (head_has_method(&exchange->request.head, "HEAD"))
            text_cut(&exchange->reply.body, 0);
        filters_apply_to_head(&request->filters, &exchange->reply.head);
        take_body(incoming);
        http2_send_reply(&server->http2, &incoming->stream, &exchange->reply.head);
        incoming->has_replied = true;
    }
}

static void serve_stream(struct http2_server *server, struct incoming_stream *incoming)
{
    struct http2_stream *stream = &incoming->stream;
    struct request *request = incoming->request;
    struct exchange *exchange = &request->exchange;
    bool was_replying = incoming->has_replied;

    if (!incoming->is_started && (stream->has_head || stream->is_too_large))
        start_request(server, incoming);
    else if (stream->is_too_large && !incoming->has_replied)
        request_refuse(request, 431, HEAD_TOO_LARGE);
    if (stream->has_news)
        request_wake_origin(request);
    stream->has_news = false;
    server->was_used |= incoming->is_started;
    request_advance(request);
    if (request->phase == REQUEST_FORWARDING && exchange->is_stale) {
        if (exchange->is_unprocessed) {
            close_stream(server, incoming, NGHTTP2_REFUSED_STREAM); /* Clients then retry. */
            return;
        }
        request_refuse(request, 502, "%s: %s", request->host.name, exchange->fault);
    }
    send_reply(server, incoming);
    if (request->phase != REQUEST_ANSWERED)
        http2_acknowledge(&server->http2, stream);

    /* What has arrived of a broken reply goes first. After an early one, the rest of the request is
     * wanted for as long as the origin reads it. */
    const struct message *sending = &incoming->sending;
    bool is_sent = stream->is_closed ||
                   nghttp2_session_get_stream_local_close(server->http2.session, stream->id) == 1;
    if (is_sent && (exchange->upload_is_over || stream->is_too_large))
        close_stream(server, incoming, NGHTTP2_NO_ERROR);
    else if (was_replying && sending->ending == ENDING_BROKEN && !sending->body.length)
        close_stream(server, incoming,
                     exchange->reset_code ? exchange->reset_code : NGHTTP2_INTERNAL_ERROR);
}

static bool was_reset(const struct incoming_stream *incoming)
{
    const struct http2_stream *stream = &incoming->stream;

    return stream->is_closed && (stream->error || !stream->in->ending || !incoming->sending.ending);
}

bool http2_server_advance(struct http2_server *server)
{
    struct http2 *http2 = &server->http2;

    http2_receive(http2);
    do {
        EACH_STREAM (stream, http2) {
            struct incoming_stream *incoming = (struct incoming_stream *)stream;

            if (was_reset(incoming)) {
                charge_reset(server);
                close_stream(server, incoming, NGHTTP2_NO_ERROR);
            } else if (!server->is_ending) {
                serve_stream(server, incoming);
            }
        }
    } while (http2_send(http2));
    if (http2->stream_count == 0)
        stream_trim(http2->stream);
    return !http2_is_over(http2);
}

void http2_server_end_if_idle(struct http2_server *server)
{
    if (!server->was_used)
        end_connection(server, NGHTTP2_NO_ERROR);
    server->was_used = false;
}
