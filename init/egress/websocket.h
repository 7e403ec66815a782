/* Where the frames of a WebSocket server end (RFC 6455, 5.2). Zero is the start of a stream. */
#pragma once

#include "policy/text.h"

struct frames {
    uint8_t header[10];
    size_t header_length;
    uint64_t payload_left;
};

/* Takes the next piece of the stream, and returns whether a frame ends with it. */
bool frames_follow(struct frames *frames, const struct text *piece);
