#include "init/broker/websocket.h"

#define FINAL        0x80 /* in the first byte */
#define CONTROL      0x08
#define CONTINUATION 0
#define SCRAMBLED    0x80 /* in the second; only a client may set it */
#define LENGTH_SHORT 126
#define LENGTH_LONG  127

static size_t size_of_length(uint8_t code)
{
    return code == LENGTH_LONG ? 8 : code == LENGTH_SHORT ? 2 : 0;
}

static void write_header(struct text *out, uint8_t first, uint64_t length)
{
    uint8_t code = length > UINT16_MAX      ? LENGTH_LONG
                   : length >= LENGTH_SHORT ? LENGTH_SHORT
                                            : (uint8_t)length;

    text_add(out, (uint8_t[]){ first, code }, 2);
    for (size_t i = size_of_length(code); i-- > 0;)
        text_add(out, &(uint8_t){ (uint8_t)(length >> 8 * i) }, 1);
}

static void begin_data_frame(struct frames *frames, struct text *out, uint8_t flags,
                             uint64_t length)
{
    write_header(out, flags | frames->opcode, length);
    frames->opcode = CONTINUATION;
}

static bool take_header_byte(struct frames *frames, const struct mask *mask, struct text *out,
                             uint8_t byte)
{
    frames->header[frames->header_length++] = byte;
    uint8_t first = frames->header[0], code = frames->header[1];
    size_t extra = size_of_length(code);

    if (frames->header_length < 2 + extra)
        return true;
    frames->payload_left = extra ? 0 : code;
    for (size_t i = 0; i < extra; i++)
        frames->payload_left = frames->payload_left << 8 | frames->header[2 + i];
    frames->header_length = frames->control_length = 0;
    if ((code & SCRAMBLED) ||
        frames->payload_left > (first & CONTROL ? CONTROL_PAYLOAD_MAX : INT64_MAX / 2))
        return false;
    frames->in_payload = true;
    if (first & CONTROL)
        return true;
    frames->opcode |= first & (FINAL - 1);
    if (first & FINAL)
        begin_data_frame(frames, out, FINAL, mask->held.length + frames->payload_left);
    return true;
}

/* A control frame may come between two fragments, and is no part of their message. */
static void take_control(struct frames *frames, const struct mask *mask, struct text *out,
                         const char *bytes, size_t length)
{
    memcpy(frames->control + frames->control_length, bytes, length);
    frames->control_length += length;
    if (frames->in_payload)
        return;
    mask_whole(mask, frames->control, frames->control_length);
    write_header(out, frames->header[0], frames->control_length);
    text_add(out, frames->control, frames->control_length);
}

static void take_data(struct frames *frames, struct mask *mask, struct text *out, const char *bytes,
                      size_t length)
{
    bool is_final = frames->header[0] & FINAL;
    AUTO_TEXT struct text data = { 0 };

    text_add(&data, bytes, length);
    mask_apply(mask, &data, is_final && !frames->in_payload);
    if (!is_final && data.length)
        begin_data_frame(frames, out, 0, data.length);
    text_add(out, data.data, data.length);
}

bool frames_mask(struct frames *frames, struct mask *mask, struct text *piece)
{
    struct text out = { 0 };
    bool is_valid = true;

    for (size_t at = 0; is_valid && at < piece->length;) {
        if (!frames->in_payload)
            is_valid = take_header_byte(frames, mask, &out, (uint8_t)piece->data[at++]);
        if (!frames->in_payload)
            continue;
        size_t length = smaller(frames->payload_left, piece->length - at);

        frames->payload_left -= length;
        frames->in_payload = frames->payload_left > 0;
        if (frames->header[0] & CONTROL)
            take_control(frames, mask, &out, piece->data + at, length);
        else
            take_data(frames, mask, &out, piece->data + at, length);
        at += length;
    }
    text_free(piece);
    *piece = out;
    return is_valid;
}
