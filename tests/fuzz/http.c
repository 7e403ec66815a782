/* HTTP messages: a reply if the input starts like one, else a request. A message must read the same
 * however its bytes arrive, and what we forward must read as that one message and no more. */
#include "init/broker/http.h"

#include "tests/fuzz/fuzz.h"

struct reading {
    struct http http;
    struct text body, unread;
    enum http_event last;
};

#define AUTO_READING CLEANUP(reading_free)

static void reading_free(struct reading *reading)
{
    http_free(&reading->http);
    text_free(&reading->body);
    text_free(&reading->unread);
}

static void read_message(struct reading *out, const struct text *bytes, size_t step)
{
    http_init(&out->http, starts_with(text_string(bytes), "HTTP/") ? HTTP_RESPONSE : HTTP_REQUEST);
    for (size_t at = 0; at < bytes->length; at += step) {
        text_add(&out->unread, bytes->data + at, smaller(step, bytes->length - at));
        do
            out->last = http_parse(&out->http, &out->unread, &out->body);
        while (out->last == PARSED_HEAD);
    }
}

static void write_message(struct text *out, const struct reading *reading)
{
    const struct http *http = &reading->http;

    if (http->parser.type == HTTP_REQUEST)
        text_printf(out, "%s %s HTTP/1.1\r\n", http_method(http), text_string(&http->line));
    else
        text_printf(out, "HTTP/1.1 %03u Reason\r\n", http->parser.status_code);
    for (size_t i = 0; i < http->header_count; i++) {
        const char *name = text_string(&http->headers[i].name);
        const char *value = text_string(&http->headers[i].value);

        HOLDS(*name && !strpbrk(name, ": \t\r\n") && !strpbrk(value, "\r\n"));
        if (!http_is_hop_header(http, name))
            text_printf(out, "%s: %s\r\n", name, value);
    }
    http_write_framing(out, http->framing, http->length);
    text_puts(out, "\r\n");
    http_write_body(out, http->framing, &reading->body, true);
}

static void check_url(const char *url)
{
    AUTO_TEXT struct text target = { 0 };
    struct host host;
    bool secure;

    HOLDS(!strpbrk(url, " \t\r\n"));
    if (!http_parse_url(url, &host, &secure, &target)) {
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
    write_message(&sent, &whole);
    write_message(&other, &dribbled);
    HOLDS(same_text(&sent, &other) && same_text(&whole.unread, &dribbled.unread));
    if (whole.http.parser.type == HTTP_REQUEST)
        check_url(text_string(&whole.http.line));

    /* What follows the head of these is no body, and the broker does not forward it as one. */
    if (whole.http.upgrades)
        return;
    read_message(&forwarded, &sent, sent.length);
    HOLDS(forwarded.last == PARSED_END && forwarded.unread.length == 0);
    write_message(&again, &forwarded);
    HOLDS(same_text(&sent, &again));
}
