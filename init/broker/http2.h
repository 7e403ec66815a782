/* HTTP/2 on the wire, through nghttp2, in either role. What arrives is put into each stream's
 * message and nothing is decided here. A peer can send a stream only its window ahead of what has
 * been taken from that message. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#include "init/broker/message.h"

#define HTTP2_WINDOW       65535 /* for an app, which may assume this much before it hears from us */
#define HTTP2_FIRST_WINDOW 32768 /* for an origin, until a stream is given more */
#define HTTP2_STREAMS_MAX  256   /* on one connection */

#define EACH_STREAM(each, http2)                                                                   \
    for (struct http2_stream * (each) = TAILQ_FIRST(&(http2)->streams), *next;                     \
         (each) && (next = TAILQ_NEXT((each), link), true); (each) = next)

/* Its owner embeds it, zeroed but for the first three. */
struct http2_stream {
    struct message *in, *out;
    struct head *interim; /* where a 1xx reply goes; NULL in a server */

    TAILQ_ENTRY(http2_stream) link;
    int32_t id;
    bool has_head, is_too_large, is_closed;
    bool has_news;  /* Something arrived, or `out` was emptied. Its owner clears this. */
    uint32_t error; /* with which it closed */

    unsigned status;
    size_t head_size, unacknowledged, sent;
    bool is_deferred;
};

struct http2 {
    /* In a server, makes a stream for a new request. NULL refuses it. */
    struct http2_stream *(*open)(struct http2 *http2);

    nghttp2_session *session;
    struct stream *stream;
    TAILQ_HEAD(, http2_stream) streams;
    size_t stream_count;
    bool has_failed;
};

/* It is a server if `open` is set. */
void http2_init(struct http2 *http2, struct stream *stream);
void http2_free(struct http2 *http2); /* once every stream is removed */

void http2_receive(struct http2 *http2);
bool http2_send(struct http2 *http2); /* Returns whether it sent any, and has room for more. */
bool http2_is_over(struct http2 *http2);

/* Each sends a head, and then `stream->out` as that grows. The first adds the stream. */
void http2_send_request(struct http2 *http2, struct http2_stream *stream, const char *authority);
void http2_send_reply(struct http2 *http2, struct http2_stream *stream, const struct head *head);

/* Lets the peer send more, if all of the body so far has been taken. Returns how much. */
size_t http2_acknowledge(struct http2 *http2, struct http2_stream *stream);

/* Resets the stream with `error` if it is still open. Its owner then frees it. */
void http2_remove(struct http2 *http2, struct http2_stream *stream, uint32_t error);
