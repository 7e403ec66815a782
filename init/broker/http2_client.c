#include "init/broker/http2_client.h"

#include <stdlib.h>

/* A download moves one window for each round trip, so one that keeps moving gets a wide one. */
#define USUAL_WINDOW (128 << 10)
#define WIDE_WINDOW  (2 << 20)
#define WIDE_AFTER   (256 << 10)

struct outgoing_stream {
    struct http2_stream stream; /* first, so that the one is found from the other */
    struct exchange *exchange;
    size_t received;
    struct charge window;
    bool is_on_reused;
};

void http2_client_init(struct http2_client *client, struct stream *stream)
{
    http2_init(&client->http2, stream);
}

bool http2_client_has_room(struct http2_client *client)
{
    struct http2 *http2 = &client->http2;
    size_t limit = nghttp2_session_get_remote_settings(http2->session,
                                                       NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

    return !http2_is_over(http2) && nghttp2_session_check_request_allowed(http2->session) &&
           http2->stream_count < smaller(limit, HTTP2_STREAMS_MAX);
}

void http2_client_begin(struct http2_client *client, struct exchange *exchange,
                        const char *authority)
{
    struct outgoing_stream *outgoing = xalloc(sizeof(*outgoing));

    outgoing->stream = (struct http2_stream){ .in = &exchange->reply,
                                              .out = &exchange->request,
                                              .interim = &exchange->interim };
    outgoing->exchange = exchange;
    outgoing->window.budget = client->http2.stream->charge.budget;
    charge_set(&outgoing->window, HTTP2_FIRST_WINDOW, 0);
    outgoing->is_on_reused = client->has_served;
    http2_send_request(&client->http2, &outgoing->stream, authority);
}

void http2_client_end(struct http2_client *client, struct exchange *exchange)
{
    EACH_STREAM (stream, &client->http2) {
        struct outgoing_stream *outgoing = (struct outgoing_stream *)stream;

        if (outgoing->exchange == exchange) {
            charge_set(&outgoing->window, 0, 0);
            http2_remove(&client->http2, stream, NGHTTP2_CANCEL);
            free(outgoing);
        }
    }
    client->has_served = true;
}

/* A window is charged twice over, since the app's side may still hold the one before. */
static void acknowledge(struct http2_client *client, struct outgoing_stream *outgoing)
{
    struct http2_stream *stream = &outgoing->stream;

    outgoing->received += http2_acknowledge(&client->http2, stream);
    int32_t wanted = outgoing->received < WIDE_AFTER ? USUAL_WINDOW : WIDE_WINDOW;
    if (outgoing->received < HTTP2_FIRST_WINDOW / 2 ||
        outgoing->window.memory >= 2 * (size_t)wanted || budget_is_tight(outgoing->window.budget))
        return;
    charge_set(&outgoing->window, 2 * (size_t)wanted, 0);
    nghttp2_session_set_local_window_size(client->http2.session, 0, stream->id, wanted);
}

/* HTTP/2 has no way to pass on a half-close, and under TLS that is how a client leaves. */
static bool is_abandoned(const struct exchange *exchange)
{
    return exchange->client_ending && (exchange->client->tls || !exchange->request.ending);
}

static const char *find_fault(const struct outgoing_stream *outgoing, bool is_over)
{
    if (outgoing->stream.is_too_large)
        return "its reply's head is over the limit of 64 KiB or 512 headers";
    if (outgoing->stream.is_closed)
        return "it reset the stream, or its reply is malformed";
    if (is_abandoned(outgoing->exchange))
        return "the client left before the reply";
    return is_over ? "it closed the connection without a complete reply" : NULL;
}

static void report(struct http2_client *client, struct outgoing_stream *outgoing, bool is_over)
{
    struct http2_stream *stream = &outgoing->stream;
    struct exchange *exchange = outgoing->exchange;
    const char *fault = exchange->reply.ending ? NULL : find_fault(outgoing, is_over);
    bool upload_is_over =
        is_over || stream->is_closed || is_abandoned(exchange) ||
        nghttp2_session_get_stream_local_close(client->http2.session, stream->id) == 1;

    if (fault) {
        exchange->is_unprocessed = !stream->has_head && stream->error == NGHTTP2_REFUSED_STREAM;
        exchange->is_stale =
            exchange->is_unprocessed || (!stream->has_head && is_over && outgoing->is_on_reused);
        exchange->reset_code = stream->error;
        exchange_fail(exchange, fault);
    }
    if (fault || stream->has_news || upload_is_over != exchange->upload_is_over)
        stream_wake(exchange->client);
    exchange->upload_is_over = upload_is_over;
    stream->has_news = false;

    /* An origin that has replied and stopped reading must not hold up the client's upload. */
    if ((is_over || stream->is_closed) && exchange->request.body.length) {
        text_cut(&exchange->request.body, 0);
        stream->sent = 0;
        stream_wake(exchange->client);
    }
}

bool http2_client_advance(struct http2_client *client)
{
    struct http2 *http2 = &client->http2;

    http2_receive(http2);
    EACH_STREAM (stream, http2)
        acknowledge(client, (struct outgoing_stream *)stream);
    while (http2_send(http2))
        continue;
    bool is_over = http2_is_over(http2);
    EACH_STREAM (stream, http2)
        report(client, (struct outgoing_stream *)stream, is_over);
    return !is_over;
}
