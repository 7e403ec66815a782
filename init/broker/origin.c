#include "init/broker/origin.h"

#include <stdlib.h>

#include "init/os/tunnel.h"

struct origin {
    LIST_ENTRY(origin) link;
    struct route route;
    struct stream stream;
    struct exchange *exchange; /* NULL while it is idle */
    struct http1 parser;
    enum framing framing; /* of what is left to send */
    bool is_reused;
};

static void origin_free(struct origin *origin)
{
    LIST_REMOVE(origin, link);
    stream_close(&origin->stream);
    free(origin);
}

static bool is_upgraded(const struct exchange *exchange)
{
    return exchange->reply.head.status == 101;
}

static bool has_sent_all(const struct origin *origin)
{
    return origin->exchange->request.ending == ENDING_CLEAN && origin->framing == FRAMING_NONE &&
           origin->stream.out.length == 0;
}

static void send_request(struct origin *origin)
{
    struct exchange *exchange = origin->exchange;
    struct stream *stream = &origin->stream;

    if (stream->out.length >= BUFFERED_MAX)
        stream_flush(stream);
    if (stream->out.length >= BUFFERED_MAX)
        return;
    http1_write_body(&stream->out, &origin->framing, &exchange->request);
    if (exchange->client_ending && exchange->client_ending != ENDING_BROKEN)
        stream_shut(stream, is_upgraded(exchange) && exchange->client_ending == ENDING_CLEAN);
    else
        stream_flush(stream);
}

static void expect_reply(struct origin *origin)
{
    http1_expect_reply(&origin->parser, !head_has_method(&origin->exchange->request.head, "HEAD"));
}

static void fail(struct exchange *exchange, const char *fault)
{
    exchange->reply.ending = ENDING_BROKEN;
    exchange->fault = fault;
}

static void take_ending(struct origin *origin)
{
    struct exchange *exchange = origin->exchange;

    exchange->is_stale = origin->is_reused && origin->parser.head_size == 0;
    if (exchange->reply.head.framing == FRAMING_CLOSE)
        exchange->reply.ending = origin->stream.ending;
    else
        fail(exchange, "it closed the connection without a complete reply");
}

/* Returns whether there may be more to parse. */
static bool parse_reply(struct origin *origin)
{
    struct exchange *exchange = origin->exchange;
    struct message *reply = &exchange->reply;
    enum http1_event event = http1_parse(&origin->parser, &origin->stream.in, reply);

    if (event == PARSED_HEAD && is_upgraded(exchange) && !exchange->request.head.upgrade.length) {
        message_free(reply);
        fail(exchange, "it switched protocols unasked");
    } else if (event == PARSED_END && is_upgraded(exchange)) {
        reply->ending = ENDING_NONE;
        origin->framing = FRAMING_NONE;
    } else if (event == PARSED_END && reply->head.status < 200) {
        exchange->interim = reply->head;
        reply->head = (struct head){ 0 };
        message_free(reply);
        expect_reply(origin);
    } else if (event == PARSE_MALFORMED || event == PARSE_TOO_LARGE) {
        fail(exchange, "its reply is malformed");
    } else if (event == PARSED_PART && origin->stream.ending) {
        take_ending(origin);
    }
    return event == PARSED_HEAD;
}

static void receive_reply(struct origin *origin)
{
    struct exchange *exchange = origin->exchange;
    struct message *reply = &exchange->reply;
    struct text *in = &origin->stream.in;

    for (bool more = !is_upgraded(exchange); more && !reply->ending && !exchange->interim.status;)
        more = parse_reply(origin);
    if (is_upgraded(exchange) && !reply->ending) {
        text_add(&reply->body, in->data, in->length);
        text_cut(in, 0);
        reply->ending = origin->stream.ending;
    }
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct origin *origin = watcher->data;
    struct exchange *exchange = origin->exchange;
    struct stream *stream = &origin->stream;

    (void)loop;
    if (events & EV_READ)
        stream_fill(stream);

    /* An idle origin that closes, or speaks out of turn, is of no more use. */
    if (!exchange) {
        if (stream->ending || stream->in.length)
            origin_free(origin);
        return;
    }
    send_request(origin);
    receive_reply(origin);
    exchange->upload_is_over = stream->write_closed ||
                               (!is_upgraded(exchange) && (stream->ending || has_sent_all(origin)));
    stream_watch(stream, stream->in.length + exchange->reply.body.length < BUFFERED_MAX);
    stream_wake(exchange->client);
}

static void begin(struct origin *origin, struct exchange *exchange)
{
    const struct route *route = &origin->route;
    AUTO_TEXT struct text url = { 0 };

    text_puts(&url, "http://");
    host_format(&url, &route->tls_name, route->secure ? 443 : 80);
    http1_write_request(&origin->stream.out, &exchange->request.head,
                        route->is_chained && !route->tunnels ? url.data : "",
                        url.data + strlen("http://"), exchange->is_last);
    origin->exchange = exchange;
    origin->framing = exchange->request.head.framing;
    expect_reply(origin);
    origin_wake(origin);
}

struct origin *origin_open(struct origin_pool *pool, struct dial *dial, struct exchange *exchange)
{
    struct origin *origin = xalloc(sizeof(*origin));

    LIST_INSERT_HEAD(pool, origin, link);
    origin->route = dial->route;
    stream_init(&origin->stream, dial->stream.loop, on_ready, origin);
    stream_move(&origin->stream, &dial->stream);
    begin(origin, exchange);
    return origin;
}

void origin_reuse(struct origin *origin, struct exchange *exchange)
{
    origin->is_reused = true;
    begin(origin, exchange);
}

struct origin *origin_find(const struct origin_pool *pool, const struct route *route)
{
    for (struct origin *origin = LIST_FIRST(pool); origin; origin = LIST_NEXT(origin, link))
        if (!origin->exchange && host_equal(&origin->route.tls_name, &route->tls_name) &&
            origin->route.secure == route->secure)
            return origin;
    return NULL;
}

void origin_wake(struct origin *origin)
{
    stream_wake(&origin->stream);
}

void origin_release(struct origin *origin)
{
    const struct exchange *exchange = origin->exchange;
    struct stream *stream = &origin->stream;
    enum ending ending = exchange->reply.ending;

    if (!ending || ending == ENDING_BROKEN || exchange->client_ending == ENDING_BROKEN) {
        if (is_upgraded(exchange))
            send_request(origin);
        socket_set_abortive(stream->io.fd, true);
    } else if (has_sent_all(origin) && origin->parser.keeps_alive && !exchange->is_last &&
               !is_upgraded(exchange) && !stream->write_closed && !stream->ending &&
               stream->in.length == 0) {
        origin->exchange = NULL;
        stream_trim(stream);
        stream_watch(stream, true);
        return;
    }
    origin_free(origin);
}

void origin_pool_clear(struct origin_pool *pool)
{
    for (struct origin *origin = LIST_FIRST(pool), *next; origin; origin = next) {
        next = LIST_NEXT(origin, link);
        origin_free(origin);
    }
}
