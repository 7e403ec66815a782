/* A socket with a buffer each way, in clear or under TLS. */
#pragma once

#include <ev.h>

#include "init/broker/tls.h"
#include "init/os/budget.h"

/* A buffer is not added to while it holds this much. */
#define BUFFERED_MAX 32768

enum ending {
    ENDING_NONE,
    ENDING_CLEAN,
    ENDING_UNANNOUNCED, /* TLS, with no close_notify: it may have been cut short */
    ENDING_BROKEN,
};

struct stream {
    struct ev_loop *loop;
    ev_io io; /* Its fd is -1 while there is no socket. */
    struct tls *tls;
    struct text in, out;
    struct charge charge; /* Its owner sets the budget, if any, before there is a socket. */
    struct meter *meter;  /* or NULL; it counts what is inside TLS */
    bool is_busy;         /* Its last read was a large one. */
    enum ending ending;   /* of the input */
    bool was_reset;       /* A write took the error, so the input will seem to end cleanly. */
    bool write_closed;    /* by us or by the peer */
};

void stream_init(struct stream *stream, struct ev_loop *loop,
                 void (*ready)(struct ev_loop *, ev_io *, int), void *data);
void stream_attach(struct stream *stream, int fd);

/* Frees the TLS state and both buffers. Returns the socket, which the caller then owns, or -1. */
int stream_detach(struct stream *stream);
void stream_close(struct stream *stream);

/* Hands the socket, its TLS and its buffers to a stream that has none. Each keeps its callback,
 * and both must have one budget. */
void stream_move(struct stream *to, struct stream *from);

/* Has the callback called soon, with EV_CUSTOM. */
void stream_wake(struct stream *stream);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->io.fd >= 0;
}

/* Reads once. */
void stream_fill(struct stream *stream);

/* Returns whether `out` is empty now. What cannot be written any more is dropped. */
bool stream_flush(struct stream *stream);

/* Flushes, then ends the output. Call it until it returns true. */
bool stream_shut(struct stream *stream, bool announce);

/* Waits to write if there is output, and to read if `reading`. Brings the charge up to date. */
void stream_watch(struct stream *stream, bool reading);
void stream_trim(struct stream *stream); /* Gives back empty buffers. */

/* Appends all of `from` and leaves that empty. If `to` is empty, the two trade their memory. */
void buffer_move(struct text *to, struct text *from);
