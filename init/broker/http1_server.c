#include "init/broker/http1_server.h"

#include "init/os/tunnel.h"

void http1_server_begin(struct http1_server *server)
{
    *server = (struct http1_server){ 0 };
    http1_expect_request(&server->parser);
}

bool http1_server_read_head(struct http1_server *server, struct request *request,
                            const struct front_end *front_end)
{
    struct message *message = &request->exchange.request;
    struct text *in = &request->client->stream.in;
    enum http1_event event = http1_parse(&server->parser, in, message);

    request->is_tunnel = front_end->answer_tunnel && head_has_method(&message->head, "CONNECT");
    if (event == PARSE_TOO_LARGE)
        request_refuse(request, 431, HEAD_TOO_LARGE);
    else if (event == PARSE_MALFORMED)
        request_refuse(request, 400, "the request is malformed, or its framing is ambiguous");
    else if (request->is_tunnel && http1_parse(&server->parser, in, message) != PARSED_END)
        request_refuse(request, 400, "a CONNECT request has no body");
    else if (event == PARSED_HEAD)
        front_end->route(request);
    return event != PARSED_PART;
}

/* Returns false if the body is malformed. */
static bool read_body(struct http1_server *server, struct request *request)
{
    struct exchange *exchange = &request->exchange;
    struct message *message = &exchange->request;
    struct stream *stream = &request->client->stream;
    enum http1_event event = PARSED_PART;
    size_t unparsed = stream->in.length;

    if (!server->parser.has_head || message->body.length >= BUFFERED_MAX)
        return true;
    if (exchange->reply.head.status == 101) {
        buffer_move(&message->body, &stream->in);
    } else {
        event = http1_parse(&server->parser, &stream->in, message);
    }

    /* A whole body that waits to be signed must reach the origin before the end of input does. */
    bool is_spooled =
        event == PARSED_END && (request->phase == REQUEST_SPOOLING || request->spool.bytes.length);
    bool ends = stream->ending && stream->in.length == 0 && !exchange->client_ending && !is_spooled;
    if (ends)
        exchange->client_ending = stream->ending;
    if (ends || stream->in.length != unparsed)
        request_wake_origin(request);
    return event == PARSED_PART || event == PARSED_END;
}

static void write_interim(struct http1_server *server, struct request *request)
{
    struct head *head = &request->exchange.interim;

    filters_apply_to_head(&request->filters, head);
    if (!server->parser.is_old)
        http1_write_reply(&request->client->stream.out, head, FRAMING_NONE, false);
    head_free(head);
    request_wake_origin(request);
}

static void write_head(struct http1_server *server, struct request *request)
{
    struct exchange *exchange = &request->exchange;
    struct stream *stream = &request->client->stream;
    struct head *head = &exchange->reply.head;
    bool is_old = server->parser.is_old;

    server->has_replied = true;
    server->framing = is_old && head->framing == FRAMING_CHUNKED ? FRAMING_CLOSE : head->framing;
    server->closes =
        is_old || !server->parser.keeps_alive || !exchange->request.ending ||
        server->framing == FRAMING_CLOSE ||
        (request->phase == REQUEST_ANSWERED && head->status != 403 && head->status != 502);

    /* Here a plain close means "complete", so even our own death must not look like one. */
    if (server->framing == FRAMING_CLOSE || head->status == 101)
        socket_set_abortive(stream->io.fd, true);
    if (head_has_method(&exchange->request.head, "HEAD"))
        text_cut(&exchange->reply.body, 0);
    filters_apply_to_head(&request->filters, head);
    http1_write_reply(&stream->out, head, server->framing, server->closes && head->status != 101);
}

static void write_reply(struct http1_server *server, struct request *request)
{
    struct message *reply = &request->exchange.reply;

    if (request->exchange.interim.status)
        write_interim(server, request);
    if (!reply->head.status)
        return;
    if (!server->has_replied)
        write_head(server, request);
    if (reply->body.length)
        request_wake_origin(request);
    filters_apply_to_body(&request->filters, reply);
    http1_write_body(&request->client->stream.out, &server->framing, reply);
}

/* After an upgrade, each direction ends by itself. */
static enum http1_outcome end_upgraded(const struct exchange *exchange, struct stream *stream)
{
    if (exchange->reply.ending)
        stream_shut(stream, exchange->reply.ending == ENDING_CLEAN);
    return stream->write_closed && exchange->upload_is_over ? HTTP1_CLOSE : HTTP1_WAITING;
}

enum http1_outcome http1_server_relay(struct http1_server *server, struct request *request)
{
    struct exchange *exchange = &request->exchange;
    struct stream *stream = &request->client->stream;
    bool is_upgraded = exchange->reply.head.status == 101;

    if (!read_body(server, request) && request->phase != REQUEST_ANSWERED) {
        if (server->has_replied)
            return HTTP1_ABORT;
        request_refuse(request, 400, "%s: the request's body is malformed", request->host.name);
    }
    if (stream->ending == ENDING_BROKEN || (stream->write_closed && !is_upgraded))
        return HTTP1_ABORT;
    if (exchange->is_stale && request->phase == REQUEST_FORWARDING)
        return HTTP1_CLOSE; /* Clients know to retry after that. */
    if (stream->out.length >= BUFFERED_MAX)
        return HTTP1_WAITING;
    write_reply(server, request);

    /* A reply that has begun is cut off in a way that shows. A TLS client can judge a missing
     * close_notify for itself, so that is passed on as it came. */
    enum ending ending = exchange->reply.ending;
    if (ending == ENDING_BROKEN || (ending == ENDING_UNANNOUNCED && !stream->tls && !is_upgraded))
        return stream_flush(stream) ? HTTP1_ABORT : HTTP1_WAITING;
    if (is_upgraded)
        return end_upgraded(exchange, stream);

    /* After an early reply, an origin that is still reading gets the rest. */
    bool ends_by_close = server->parser.is_old && exchange->reply.head.framing == FRAMING_CHUNKED;
    if (!ending || (!exchange->upload_is_over && !ends_by_close))
        return HTTP1_WAITING;
    return server->closes ? HTTP1_CLOSE : HTTP1_DONE;
}
