#include "init/broker/http1_client.h"

#include "init/os/tunnel.h"

static bool is_upgraded(const struct exchange *exchange)
{
    return exchange->reply.head.status == 101;
}

static bool has_sent_all(const struct http1_client *client)
{
    return client->exchange->request.ending == ENDING_CLEAN && client->framing == FRAMING_NONE &&
           client->stream->out.length == 0;
}

static void send_request(struct http1_client *client)
{
    struct exchange *exchange = client->exchange;
    struct stream *stream = client->stream;

    if (stream->out.length >= BUFFERED_MAX)
        stream_flush(stream);
    if (stream->out.length >= BUFFERED_MAX)
        return;
    http1_write_body(&stream->out, &client->framing, &exchange->request);
    if (exchange->client_ending && exchange->client_ending != ENDING_BROKEN)
        stream_shut(stream, is_upgraded(exchange) && exchange->client_ending == ENDING_CLEAN);
    else
        stream_flush(stream);
}

static void expect_reply(struct http1_client *client)
{
    http1_expect_reply(&client->parser, !head_has_method(&client->exchange->request.head, "HEAD"));
}

static void take_ending(struct http1_client *client)
{
    struct exchange *exchange = client->exchange;

    exchange->is_stale = client->has_served && client->parser.head_size == 0;
    if (exchange->reply.head.framing == FRAMING_CLOSE)
        exchange->reply.ending = client->stream->ending;
    else
        exchange_fail(exchange, "it closed the connection without a complete reply");
}

/* Returns whether there may be more to parse. */
static bool parse_reply(struct http1_client *client)
{
    struct exchange *exchange = client->exchange;
    struct message *reply = &exchange->reply;
    enum http1_event event = http1_parse(&client->parser, &client->stream->in, reply);

    if (event == PARSED_HEAD && is_upgraded(exchange) && !exchange->request.head.upgrade.length) {
        message_free(reply);
        exchange_fail(exchange, "it switched protocols unasked");
    } else if (event == PARSED_END && is_upgraded(exchange)) {
        reply->ending = ENDING_NONE;
        client->framing = FRAMING_NONE;
    } else if (event == PARSED_END && reply->head.status < 200) {
        exchange->interim = reply->head;
        reply->head = (struct head){ 0 };
        message_free(reply);
        expect_reply(client);
    } else if (event == PARSE_MALFORMED || event == PARSE_TOO_LARGE) {
        exchange_fail(exchange, "its reply is malformed");
    } else if (event == PARSED_PART && client->stream->ending) {
        take_ending(client);
    }
    return event == PARSED_HEAD;
}

static void receive_reply(struct http1_client *client)
{
    struct exchange *exchange = client->exchange;
    struct message *reply = &exchange->reply;
    struct text *in = &client->stream->in;

    for (bool more = !is_upgraded(exchange); more && !reply->ending && !exchange->interim.status;)
        more = parse_reply(client);
    if (is_upgraded(exchange) && !reply->ending) {
        buffer_move(&reply->body, in);
        reply->ending = client->stream->ending;
    }
}

void http1_client_begin(struct http1_client *client, struct exchange *exchange,
                        const char *authority, bool is_to_proxy)
{
    AUTO_FREE char *prefix = is_to_proxy ? xformat("http://%s", authority) : NULL;

    http1_write_request(&client->stream->out, &exchange->request.head, prefix ? prefix : "",
                        authority, exchange->is_last);
    client->exchange = exchange;
    client->framing = exchange->request.head.framing;
    expect_reply(client);
}

bool http1_client_advance(struct http1_client *client)
{
    struct exchange *exchange = client->exchange;
    struct stream *stream = client->stream;

    /* An idle origin may close, or speak out of turn. */
    if (!exchange) {
        stream_watch(stream, true);
        return !stream->ending && stream->in.length == 0;
    }
    send_request(client);
    receive_reply(client);
    exchange->upload_is_over = stream->write_closed ||
                               (!is_upgraded(exchange) && (stream->ending || has_sent_all(client)));
    stream_watch(stream, stream->in.length + exchange->reply.body.length < BUFFERED_MAX);
    stream_wake(exchange->client);
    return true;
}

bool http1_client_end(struct http1_client *client)
{
    const struct exchange *exchange = client->exchange;
    struct stream *stream = client->stream;
    enum ending ending = exchange->reply.ending;
    bool is_finished =
        ending && ending != ENDING_BROKEN && exchange->client_ending != ENDING_BROKEN;
    bool is_reusable = is_finished && has_sent_all(client) && client->parser.event == PARSED_END &&
                       client->parser.keeps_alive && !exchange->is_last && !is_upgraded(exchange) &&
                       !stream->write_closed && !stream->ending && stream->in.length == 0;

    if (!is_finished && is_upgraded(exchange))
        send_request(client);
    if (!is_finished)
        socket_set_abortive(stream->io.fd, true);
    client->exchange = NULL;
    client->has_served = true;
    return is_reusable;
}
