/* HTTP/2 frames, from an app and then as if from an origin. A message that is accepted must read as
 * that one message, and no more, when it is passed on in HTTP/1. The first byte is the size of the
 * pieces in which the rest arrives. */
#include "init/broker/http2.h"

#include <math.h>
#include <stdlib.h>

#include "init/broker/http2_client.h"
#include "init/broker/http2_server.h"
#include "tests/fuzz/fuzz.h"

#define EMPTY_SETTINGS "\0\0\0\4\0\0\0\0\0"

struct received {
    struct http2_stream stream;
    struct message in, out;
};

static void check_in_http1(struct message *message)
{
    AUTO_TEXT struct text sent = { 0 }, body = { 0 };
    enum framing framing = message->head.framing;
    struct message read = { 0 };
    struct http1 parser;

    HOLDS(head_is_clean(&message->head) && message->head.upgrade.length == 0);
    text_add(&body, message->body.data, message->body.length);
    if (message->head.status) {
        http1_write_reply(&sent, &message->head, framing, false);
        http1_expect_reply(&parser, true);
    } else {
        /* llhttp knows fewer methods and targets than an origin may. */
        text_cut(&message->head.method, 0);
        text_puts(&message->head.method, "POST");
        text_cut(&message->head.target, 0);
        http1_write_request(&sent, &message->head, "/", "a.test", false);
        http1_expect_request(&parser);
    }
    http1_write_body(&sent, &framing, message);
    HOLDS(http1_parse(&parser, &sent, &read) == PARSED_HEAD);
    HOLDS(http1_parse(&parser, &sent, &read) == PARSED_END);
    HOLDS(sent.length == 0 && same_text(&read.body, &body));
    message_free(&read);
}

/* Returns false once all has been given. What was written to the peer is dropped. */
static bool give_piece(struct stream *stream, const uint8_t *data, size_t size, size_t *at)
{
    size_t length = smaller(1 + 8 * (size_t)data[0], size - *at);

    text_add(&stream->in, data + *at, length);
    text_cut(&stream->out, 0);
    *at += length;
    return length > 0;
}

static struct http2_stream *open_stream(struct http2 *http2)
{
    struct received *received = xalloc(sizeof(*received));

    (void)http2;
    received->stream = (struct http2_stream){ .in = &received->in, .out = &received->out };
    return &received->stream;
}

static void read_requests(struct stream *stream, const uint8_t *data, size_t size)
{
    struct http2 http2 = { .open = open_stream };

    http2_init(&http2, stream);
    text_add(&stream->in, NGHTTP2_CLIENT_MAGIC EMPTY_SETTINGS, NGHTTP2_CLIENT_MAGIC_LEN + 9);
    for (size_t at = 1; give_piece(stream, data, size, &at);) {
        http2_receive(&http2);
        http2_send(&http2);
    }
    EACH_STREAM (each, &http2) {
        HOLDS(each->in->body.length <= HTTP2_WINDOW);
        if (each->in->ending && !head_has_method(&each->in->head, "CONNECT"))
            check_in_http1(each->in);
        http2_remove(&http2, each, NGHTTP2_CANCEL);
        message_free(each->in);
        free(each);
    }
    http2_free(&http2);
}

static void read_replies(struct stream *stream, const uint8_t *data, size_t size)
{
    struct exchange exchanges[2] = { { .client = stream }, { .client = stream } };
    struct http2_client client = { 0 };

    http2_client_init(&client, stream);
    for (struct exchange *each = exchanges; each < exchanges + 2; each++) {
        text_puts(&each->request.head.method, "GET");
        text_puts(&each->request.head.target, "/");
        http2_client_begin(&client, each, "a.test");
    }
    text_add(&stream->in, EMPTY_SETTINGS, 9);
    http2_client_advance(&client);
    for (size_t at = 1; give_piece(stream, data, size, &at);)
        http2_client_advance(&client);
    for (struct exchange *each = exchanges; each < exchanges + 2; each++) {
        http2_client_end(&client, each);
        if (each->reply.ending == ENDING_CLEAN) {
            HOLDS(each->reply.head.status >= 200);
            check_in_http1(&each->reply);
        }
        message_free(&each->request);
        message_free(&each->reply);
        head_free(&each->interim);
    }
    http2_free(&client.http2);
}

/* Nothing is granted, so nothing is dialled. Whatever happens, the app gets its streams back. */
static void refuse_requests(struct client *client, const uint8_t *data, size_t size)
{
    AUTO_POLICY struct policy *policy = policy_new("berth.yml");
    struct broker broker = { .loop = client->stream.loop,
                             .counters = &(struct broker_counters){ 0 },
                             .config = &(struct broker_config){ .can_ask = false } };
    struct app app = { .broker = &broker, .policy = policy, .usage = broker.counters->apps };

    app.budget.memory_max = SIZE_MAX / 2;
    turns_init(&app.turns, broker.loop, &app.budget);
    app.turns.slice_ends = HUGE_VAL; /* The loop never turns. */
    client->app = &app;
    host_parse(&client->host, "a.test", strlen("a.test"), 443);
    struct http2_server *server =
        http2_server_new(client, front_end_for(&app, PORT_EGRESS, 0)->inside);
    text_add(&client->stream.in, NGHTTP2_CLIENT_MAGIC EMPTY_SETTINGS, NGHTTP2_CLIENT_MAGIC_LEN + 9);
    for (size_t at = 1;
         give_piece(&client->stream, data, size, &at) && http2_server_advance(server);)
        continue;
    http2_server_free(server);
    client->app = NULL;
    HOLDS(app.stream_count == 0 && app.budget.memory == 0 && app.usage->hosts_allowed == 0);
}

void fuzz_http2(const uint8_t *data, size_t size)
{
    static struct ev_loop *loop;
    struct client client = { .is_inspected = true };

    if (size < 2)
        return;
    if (!loop)
        loop = ev_loop_new(0);
    stream_init(&client.stream, loop, NULL, NULL);
    read_requests(&client.stream, data, size);
    stream_close(&client.stream);
    read_replies(&client.stream, data, size);
    stream_close(&client.stream);
    refuse_requests(&client, data, size);
    stream_close(&client.stream);
}
