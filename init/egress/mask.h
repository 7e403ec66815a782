/* Puts stand-ins back where an origin echoes a real value. Each pair has one length, so no framing
 * changes. Zero is a valid mask that changes nothing. */
#pragma once

#include "policy/lists.h"

enum mask_mode {
    MASK_HOLD,  /* Keep back whatever might be the start of a value. */
    MASK_EAGER, /* On a live stream that would stall a message, so let the first few bytes go. */
    MASK_FLUSH, /* This is the end. */
};

struct mask {
    struct strings values, stand_ins;
    struct text tail; /* the end of what came before, which starts like a value */
    size_t released;  /* of `tail` */
};

void mask_add(struct mask *mask, const char *value, const char *stand_in);

/* Rewrites the next piece of a stream in place. It may get longer or shorter by what is held. */
void mask_apply(struct mask *mask, struct text *piece, enum mask_mode mode);
void mask_free(struct mask *mask);

/* Returns how many times `from` was there. `to` has the same length. */
size_t replace_all(struct text *text, const char *from, const char *to);
