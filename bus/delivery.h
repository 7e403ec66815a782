/* Writing to clients, and telling one that reads slowly from one that has stopped. This module owns
 * a connection's queue, writer and stall timer. A failed write only ends that connection's output.
 */
#pragma once

#include "bus/connection.h"

/* Whole frames, end to end. A queue copies them, or takes a reference to `shared`. */
struct batch {
    const uint8_t *bytes;
    size_t length, frames;
    struct block *shared; /* holds the bytes, if they are more than QUEUE_COPY_MAX */
};

void delivery_init(struct connection *connection, int fd); /* The caller closes `fd`. */
void delivery_stop(struct connection *connection);         /* Frees what is queued. */

bool delivery_has_room(const struct connection *connection, size_t length);
bool delivery_has_room_for_acks(const struct connection *connection);

/* Returns false if the batch is dropped, which happens only to a client that is not reading. */
bool delivery_send(struct connection *connection, const struct batch *batch);
void delivery_send_acks(struct connection *connection, const struct batch *batch);

void delivery_mark(struct connection *connection); /* to be flushed before the loop sleeps */
void delivery_flush(struct connection *connection);
