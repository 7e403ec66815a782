/* Puts stand-ins back where an origin echoes a real value. Each pair has one length, so no framing
 * changes. Zero is a valid mask that changes nothing. */
#pragma once

#include "policy/util/lists.h"

struct mask {
    struct strings values, stand_ins; /* the longest last, since one may hold another */
    bool has_odd_characters;          /* that no usual token has */
    struct text held, masked;         /* the same bytes, as they came and as they will go */
};

/* The stand-in is cut or padded to the length of the value. */
void mask_add(struct mask *mask, const char *value, const char *stand_in);

/* Rewrites the next piece of a stream in place. Unless it ends a message, its last word is held for
 * the next call, as the rest of a value may follow. */
void mask_apply(struct mask *mask, struct text *piece, bool ends_message);

/* Rewrites bytes that are no part of the stream. */
void mask_whole(const struct mask *mask, char *bytes, size_t length);
void mask_free(struct mask *mask);
