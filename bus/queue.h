/* Bytes on their way to one client. Small frames are packed into blocks, so that thousands leave
 * in one call; a large frame is stored once and shared by every queue that it is in. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "bus/frame.h"

#define QUEUE_COPY_MAX 4096

struct block {
    unsigned references;
    bool shared;
    size_t length;
    size_t capacity;
    uint8_t data[];
};

struct queue {
    STAILQ_HEAD(, segment) segments;
    struct block *open; /* the last block, if more can be packed into it */
    size_t sent;        /* of the first block */
    size_t cost;        /* the memory that the queue keeps alive */
};

/* Copies the bytes. The caller has one reference, and each queue takes its own. */
struct block *block_new_shared(struct slice bytes);
void block_release(struct block *block); /* NULL is fine. */

void queue_init(struct queue *queue);
void queue_copy(struct queue *queue, const uint8_t *bytes, size_t length); /* to QUEUE_COPY_MAX */
void queue_share(struct queue *queue, struct block *block);

/* Writes until the queue is empty or the socket full. Returns the count, or a negative errno. */
ssize_t queue_flush(struct queue *queue, int fd);
void queue_clear(struct queue *queue);
