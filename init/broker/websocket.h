/* Masks the messages of a WebSocket server (RFC 6455, 5). A value may lie across two fragments, so
 * a fragmented message is cut anew. Other frames keep their bounds. Zero is a stream's start. */
#pragma once

#include "policy/util/mask.h"

#define CONTROL_PAYLOAD_MAX 125

struct frames {
    uint8_t header[10];
    size_t header_length;
    bool in_payload;
    uint64_t payload_left;
    uint8_t opcode; /* of the next data frame that goes out */
    char control[CONTROL_PAYLOAD_MAX];
    size_t control_length;
};

/* Rewrites the next piece of the stream in place. At a frame that no server may send, it ends the
 * piece and returns false. */
bool frames_mask(struct frames *frames, struct mask *mask, struct text *piece);
