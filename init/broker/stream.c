#include "init/broker/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/os/tunnel.h"

/* Large reads cost least, but a stream that stalls holds a few of them. The small size is no less
 * than a TLS record, so that none is left half taken. */
#define LARGE_READ TLS_BATCH_MAX
#define SMALL_READ 16384

void stream_init(struct stream *stream, struct ev_loop *loop,
                 void (*ready)(struct ev_loop *, ev_io *, int), void *data)
{
    *stream = (struct stream){ .loop = loop, .io.data = data };
    ev_io_init(&stream->io, ready, -1, 0);
}

void stream_attach(struct stream *stream, int fd)
{
    ev_io_set(&stream->io, fd, 0);
    charge_set(&stream->charge, 0, 1);
}

static void reset(struct stream *stream)
{
    struct budget *budget = stream->charge.budget;

    stream_init(stream, stream->loop, ev_cb(&stream->io), stream->io.data);
    stream->charge.budget = budget;
}

int stream_detach(struct stream *stream)
{
    int fd = stream->io.fd;

    ev_io_stop(stream->loop, &stream->io);
    charge_set(&stream->charge, 0, 0);
    tls_destroy(stream->tls);
    text_free(&stream->in);
    text_free(&stream->out);
    reset(stream);
    return fd;
}

void stream_close(struct stream *stream)
{
    int fd = stream_detach(stream);

    close_fd(&fd);
}

void stream_move(struct stream *to, struct stream *from)
{
    ev_io io = to->io;

    ev_io_stop(from->loop, &from->io);
    *to = *from;
    to->io = io;
    ev_io_set(&to->io, from->io.fd, 0);
    reset(from);
}

void stream_wake(struct stream *stream)
{
    ev_feed_event(stream->loop, &stream->io, EV_CUSTOM);
}

void stream_fill(struct stream *stream)
{
    static char buffer[LARGE_READ];
    size_t size = budget_is_tight(stream->charge.budget) ? SMALL_READ : LARGE_READ;

    while (stream_is_open(stream) && !stream->ending) {
        ssize_t n =
            stream->tls ? tls_read(stream->tls, buffer, size) : read(stream->io.fd, buffer, size);

        if (n < 0 && !stream->tls)
            n = -errno;
        if (n > 0) {
            meter_add(stream->meter, 0, (size_t)n);
            charge_note_read(&stream->charge, stream->io.fd, (size_t)n);
            text_add(&stream->in, buffer, (size_t)n);
        } else if (n != -EAGAIN) {
            stream->ending = n == 0 && !stream->was_reset ? ENDING_CLEAN
                             : n == -ENODATA              ? ENDING_UNANNOUNCED
                                                          : ENDING_BROKEN;
        }
        if (n <= 0 || !stream->tls || !tls_has_buffered(stream->tls))
            break;
    }
    stream->is_busy = stream->in.length >= SMALL_READ / 2;
}

bool stream_flush(struct stream *stream)
{
    size_t done = 0;

    while (done < stream->out.length && stream_is_open(stream) && !stream->write_closed) {
        const char *bytes = stream->out.data + done;
        size_t length = stream->out.length - done;
        ssize_t n = stream->tls ? tls_write(stream->tls, bytes, length)
                                : send(stream->io.fd, bytes, length, MSG_NOSIGNAL);

        if (n < 0 && !stream->tls)
            n = -errno;
        if (n == -EAGAIN)
            break;
        stream->write_closed = n <= 0;
        stream->was_reset |= n == -ECONNRESET;
        done += n > 0 ? (size_t)n : 0;
    }
    meter_add(stream->meter, done, 0);
    text_drop(&stream->out, stream->write_closed ? stream->out.length : done);
    return stream->out.length == 0;
}

bool stream_shut(struct stream *stream, bool announce)
{
    if (!stream_flush(stream))
        return false;
    if (stream->write_closed)
        return true;
    if (stream->tls && announce && tls_close_notify(stream->tls) == -EAGAIN)
        return false;
    shutdown(stream->io.fd, SHUT_WR);
    stream->write_closed = true;
    return true;
}

static void update_charge(struct stream *stream, bool is_unread, bool is_unwritable)
{
    if (budget_is_tight(stream->charge.budget)) {
        stream_trim(stream);
        if (stream->tls)
            tls_trim(stream->tls);
    }
    size_t kernel = charge_fit_socket(&stream->charge, stream->io.fd, is_unread, is_unwritable);
    charge_set(&stream->charge,
               kernel + stream->in.capacity + stream->out.capacity +
                   (stream->tls ? tls_memory(stream->tls) : 0),
               1);
}

void stream_watch(struct stream *stream, bool reading)
{
    bool writing = !stream->write_closed &&
                   (stream->out.length || (stream->tls && tls_wants_write(stream->tls)));

    if (!stream_is_open(stream))
        return;

    update_charge(stream, !reading && (stream->is_busy || stream->in.length >= BUFFERED_MAX),
                  writing);

    /* Changing a watcher forgets what is pending. The socket will speak again, but a wake won't. */
    bool is_woken = ev_clear_pending(stream->loop, &stream->io) & EV_CUSTOM;
    watch_for(stream->loop, &stream->io,
              (reading && !stream->ending ? EV_READ : 0) | (writing ? EV_WRITE : 0));
    if (is_woken)
        stream_wake(stream);
}

void stream_trim(struct stream *stream)
{
    if (stream->in.length == 0)
        text_free(&stream->in);
    if (stream->out.length == 0)
        text_free(&stream->out);
}

void buffer_move(struct text *to, struct text *from)
{
    struct text empty = *to;

    if (to->length) {
        text_add(to, from->data, from->length);
        text_cut(from, 0);
    } else if (from->length) {
        *to = *from;
        *from = empty;
    }
}
