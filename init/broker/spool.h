/* The whole body of a request, held back until its head can be signed. A spool owns its bytes, and
 * charges them to `*charged`, a count that all of one app's spools share. Zero is an empty one. */
#pragma once

#include "init/broker/message.h"

#define SPOOLED_MAX ((size_t)128 << 20)

struct spool {
    struct text bytes;
    size_t *charged;
    size_t returned;
};

enum spool_outcome {
    SPOOL_WAITING,
    SPOOL_WHOLE,
    SPOOL_TOO_LARGE,
    SPOOL_NO_ROOM, /* beside the app's others */
};

/* Takes what has arrived of the message's body. */
enum spool_outcome spool_fill(struct spool *spool, struct message *message, size_t *charged);

/* Gives the next piece back, if the last has been taken. Returns whether it did. The message ends
 * again with the final piece, and the spool is then empty. */
bool spool_drain(struct spool *spool, struct message *message);
void spool_free(struct spool *spool);
