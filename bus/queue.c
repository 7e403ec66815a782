#include "bus/queue.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "bus/memory.h"

#define BLOCK_CAPACITY 16384
#define SPARES_MAX     64
#define VECTORS_MAX    64

struct segment {
    STAILQ_ENTRY(segment) link;
    struct block *block;
};

/* Emptied private blocks, still in their segments: malloc would map and unmap them all day. */
static struct segment *spares[SPARES_MAX];
static size_t spare_count;

static struct block *block_new(size_t capacity)
{
    struct block *block = bus_checked(malloc(sizeof(*block) + capacity));

    *block = (struct block){ .references = 1, .capacity = capacity };
    return block;
}

struct block *block_new_shared(struct slice bytes)
{
    struct block *block = block_new(bytes.length);

    memcpy(block->data, bytes.data, bytes.length);
    block->shared = true;
    block->length = bytes.length;
    return block;
}

void block_release(struct block *block)
{
    if (block && --block->references == 0)
        free(block);
}

static struct segment *segment_new(struct block *block)
{
    struct segment *segment = bus_checked(malloc(sizeof(*segment)));

    segment->block = block;
    return segment;
}

static void push(struct queue *queue, struct segment *segment)
{
    STAILQ_INSERT_TAIL(&queue->segments, segment, link);
    queue->open = segment->block->shared ? NULL : segment->block;
    queue->cost += segment->block->capacity;
}

static void pop(struct queue *queue)
{
    struct segment *segment = STAILQ_FIRST(&queue->segments);

    STAILQ_REMOVE_HEAD(&queue->segments, link);
    queue->cost -= segment->block->capacity;
    if (queue->open == segment->block)
        queue->open = NULL;
    if (!segment->block->shared && spare_count < SPARES_MAX) {
        segment->block->length = 0;
        spares[spare_count++] = segment;
    } else {
        block_release(segment->block);
        free(segment);
    }
}

void queue_init(struct queue *queue)
{
    *queue = (struct queue){ 0 };
    STAILQ_INIT(&queue->segments);
}

void queue_copy(struct queue *queue, const uint8_t *bytes, size_t length)
{
    struct block *block = queue->open;

    if (!block || block->capacity - block->length < length) {
        struct segment *segment =
            spare_count ? spares[--spare_count] : segment_new(block_new(BLOCK_CAPACITY));

        block = segment->block;
        push(queue, segment);
    }
    memcpy(block->data + block->length, bytes, length);
    block->length += length;
}

void queue_share(struct queue *queue, struct block *block)
{
    block->references++;
    push(queue, segment_new(block));
}

ssize_t queue_flush(struct queue *queue, int fd)
{
    ssize_t total = 0;

    while (!STAILQ_EMPTY(&queue->segments)) {
        struct iovec vectors[VECTORS_MAX];
        struct msghdr message = { .msg_iov = vectors };
        size_t skip = queue->sent, offered = 0;

        for (struct segment *segment = STAILQ_FIRST(&queue->segments);
             segment && message.msg_iovlen < VECTORS_MAX; segment = STAILQ_NEXT(segment, link)) {
            size_t length = segment->block->length - skip;

            vectors[message.msg_iovlen++] = (struct iovec){ segment->block->data + skip, length };
            offered += length;
            skip = 0;
        }
        /* send() spares the kernel two copies, which shows in the time of a single message. */
        ssize_t n = message.msg_iovlen == 1 ? send(fd, vectors[0].iov_base, offered, MSG_NOSIGNAL)
                                            : sendmsg(fd, &message, MSG_NOSIGNAL);
        if (n < 0)
            return errno == EAGAIN || errno == EINTR ? total : -errno;
        total += n;
        queue->sent += (size_t)n;
        for (struct segment *first;
             (first = STAILQ_FIRST(&queue->segments)) && queue->sent >= first->block->length;) {
            queue->sent -= first->block->length;
            pop(queue);
        }
        if ((size_t)n < offered)
            break;
    }
    return total;
}

void queue_clear(struct queue *queue)
{
    while (!STAILQ_EMPTY(&queue->segments))
        pop(queue);
    queue->sent = 0;
}
