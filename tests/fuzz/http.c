/* HTTP/1 messages: a reply if the input starts like one, else a request. A message must read the
 * same however its bytes arrive, and what we forward must read as that one message and no more. */
#include "init/broker/http1.h"
#include "policy/net/target.h"
#include "tests/fuzz/fuzz.h"

struct reading {
    struct http1 http;
    struct message message;
    struct text unread;
    enum http1_event last;
};

#define AUTO_READING CLEANUP(reading_free)

static void reading_free(struct reading *reading)
{
    message_free(&reading->message);
    text_free(&reading->unread);
}

static void read_message(struct reading *out, const struct text *bytes, size_t step)
{
    if (starts_with(text_string(bytes), "HTTP/"))
        http1_expect_reply(&out->http, true);
    else
        http1_expect_request(&out->http);
    for (size_t at = 0; at < bytes->length; at += step) {
        text_add(&out->unread, bytes->data + at, smaller(step, bytes->length - at));
        do
            out->last = http1_parse(&out->http, &out->unread, &out->message);
        while (out->last == PARSED_HEAD);
    }
}

static void write_message(struct text *out, struct message *message)
{
    enum framing framing = message->head.framing;

    EACH_FIELD (field, &message->head.fields)
        HOLDS(field->name.length && !strpbrk(field->name.data, ": \t\r\n") &&
              !strpbrk(field->value.data, "\r\n"));
    if (message->head.status)
        http1_write_reply(out, &message->head, framing, false);
    else
        http1_write_request(out, &message->head, "", "a.test", false);
    http1_write_body(out, &framing, message);
}

static void check_url(const char *url)
{
    AUTO_TEXT struct text target = { 0 };
    struct host host;
    bool secure;

    HOLDS(!strpbrk(url, " \t\r\n"));
    if (!url_parse(url, &host, &secure, &target)) {
        HOLDS(target.data[0] == '/');
        check_host(&host);
    }
}

void fuzz_http(const uint8_t *data, size_t size)
{
    AUTO_READING struct reading whole = { 0 }, dribbled = { 0 }, forwarded = { 0 };
    AUTO_TEXT struct text bytes = { 0 }, sent = { 0 }, other = { 0 }, again = { 0 };

    text_add(&bytes, data, size);
    read_message(&whole, &bytes, size);
    read_message(&dribbled, &bytes, 1 + size % 7);
    HOLDS((whole.last == PARSED_END) == (dribbled.last == PARSED_END));
    if (whole.last != PARSED_END)
        return;
    write_message(&sent, &whole.message);
    write_message(&other, &dribbled.message);
    HOLDS(same_text(&sent, &other) && same_text(&whole.unread, &dribbled.unread));
    check_url(text_string(&whole.message.head.target));

    /* What follows the head of these is no body, and the broker does not forward it as one. */
    if (whole.http.parser.upgrade)
        return;
    read_message(&forwarded, &sent, sent.length);
    HOLDS(forwarded.last == PARSED_END && forwarded.unread.length == 0);
    write_message(&again, &forwarded.message);
    HOLDS(same_text(&sent, &again));
}
