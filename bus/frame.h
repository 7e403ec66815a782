/* Frames on the wire: a length, and an Envelope of context_bus.proto. A frame that the caller fills
 * in only borrows its slices. A decoded one may own them, until frame_release(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FRAME_HEADER   4
#define FRAME_BODY_MAX ((size_t)8 << 20)

/* The Envelope's field numbers. */
enum frame_kind {
    FRAME_INVALID,
    FRAME_REGISTER,
    FRAME_PUBLISH,
    FRAME_SUBSCRIBE,
    FRAME_UNSUBSCRIBE,
    FRAME_EVENT,
    FRAME_ACK,
};

struct slice {
    const uint8_t *data;
    size_t length;
};

/* As a frame's name must be. */
bool slice_is_utf8(struct slice text);

struct frame {
    enum frame_kind kind;
    struct slice name; /* the topic, the app's name, or an ack's error */
    struct slice payload;
    bool ok;
    void *decoded; /* what the slices point into; NULL if that is the caller's body */
};

static inline size_t frame_body_length(const uint8_t header[FRAME_HEADER])
{
    return (size_t)header[0] << 24 | (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
}

/* Anything malformed or empty is FRAME_INVALID. Release the frame in either case. */
void frame_unpack(struct frame *out, const uint8_t *body, size_t length);
void frame_release(struct frame *frame);

/* The same, but a plain publish is left in `body`. Going without protobuf-c for these makes the bus
 * several times faster. */
void frame_decode(struct frame *out, const uint8_t *body, size_t length);

/* A publish is plain if it is a topic, a payload and no more, in the shortest encoding: what every
 * SDK sends. Returns the size of the whole frame at `bytes` if it is one, on `topic`; or else 0. */
size_t frame_match_plain(const uint8_t *bytes, size_t available, struct slice topic);

/* Makes events of whole plain publishes, in place. They differ in one byte. */
void frame_turn_into_events(uint8_t *bytes, size_t length);

/* Returns the size of header and body, and writes them unless `out` is NULL. */
size_t frame_encode(const struct frame *frame, uint8_t *out);
