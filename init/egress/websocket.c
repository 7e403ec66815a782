#include "init/egress/websocket.h"

#define LENGTH_BITS  0x7f
#define LENGTH_SHORT 126
#define LENGTH_LONG  127

static void add_to_header(struct frames *frames, uint8_t byte)
{
    frames->header[frames->header_length++] = byte;
    uint8_t length = frames->header[1] & LENGTH_BITS;
    size_t extra = length == LENGTH_LONG ? 8 : length == LENGTH_SHORT ? 2 : 0;

    if (frames->header_length < 2 + extra)
        return;
    frames->payload_left = extra ? 0 : length;
    for (size_t i = 0; i < extra; i++)
        frames->payload_left = frames->payload_left << 8 | frames->header[2 + i];
    frames->header_length = 0;
}

bool frames_follow(struct frames *frames, const struct text *piece)
{
    for (size_t at = 0; at < piece->length;) {
        size_t skipped = smaller(frames->payload_left, piece->length - at);

        frames->payload_left -= skipped;
        at += skipped;
        if (at < piece->length)
            add_to_header(frames, (uint8_t)piece->data[at++]);
    }
    return frames->header_length == 0 && frames->payload_left == 0;
}
