/* The server's own structures, shared by its three parts: server.c reads, requests.c acts on a
 * frame, and delivery.c writes. All that a client costs is charged to its uid's account. */
#pragma once

#include "bus/queue.h"
#include "bus/server.h"
#include "bus/topics.h"

#define MIB ((size_t)1 << 20)

#define CONNECTIONS_MAX   256
#define SUBSCRIPTIONS_MAX 4096

/* How an account's 32 MiB is divided. */
#define TOPIC_BYTES_MAX (1 * MIB)
#define LEFTOVER_MAX    (3 * MIB)  /* read, but not yet acted on */
#define ASSEMBLY_MAX    (9 * MIB)  /* set aside for large frames that are still arriving */
#define OUTBOUND_MAX    (19 * MIB) /* queued for writing */

/* The share of OUTBOUND_MAX that may sit unread. It leaves room for the largest frame. */
#define NEGLECTED_MAX (10 * MIB)

struct account {
    LIST_ENTRY(account) link;
    uid_t uid;
    char name[BUS_NAME_SIZE];
    const void *identity;
    size_t connections, subscriptions;
    size_t topic_bytes, leftover, assembly, outbound, neglected;
};

struct connection {
    struct bus *bus;
    struct account *account;
    unsigned long number;
    struct subscriptions subscriptions;

    ev_io reader;
    SLIST_ENTRY(connection) readable_link;
    uint8_t *input;
    size_t input_length;
    size_t assembling; /* the size of the large frame that `input` has room for, or 0 */
    bool ended;        /* No more will be read. */
    bool waiting;      /* for room, with its next frame unread or unhandled */
    TAILQ_ENTRY(connection) waiting_link;
    const struct connection *awaited; /* the subscriber that it waits for, if any */
    bool sent_garbage;

    ev_io writer;
    struct queue queue;
    size_t extra_acks; /* bytes of them, queued while there was no room for events */
    bool deaf;         /* No more will be written. */
    bool dirty;
    TAILQ_ENTRY(connection) dirty_link;

    ev_timer watch; /* runs while the socket is full */
    size_t written, consumed;
    unsigned idle_checks;
    bool stalled; /* It has stopped reading, so nobody waits for it. */
    uint64_t missed;
};

TAILQ_HEAD(connections, connection);

struct bus {
    struct ev_loop *loop;
    struct bus_hooks hooks;
    struct topics topics;
    LIST_HEAD(, account) accounts;
    SLIST_HEAD(, connection) readable;
    struct connections waiting, dirty;
    bool room_made; /* Those waiting should try again. */
    ev_prepare settle;
    unsigned long last_number;
};

/* Whole frames, end to end, on their way to a queue. */
struct parcel {
    const uint8_t *bytes;
    size_t length, frames;
    struct block *shared; /* holds the bytes, if they are more than QUEUE_COPY_MAX */
};

/* Acts on the whole frame at `bytes`, and perhaps on some after it, which it may overwrite. Returns
 * how many bytes that used: 0, having done nothing, if the frame has to wait for room. */
size_t request_handle(struct connection *connection, uint8_t *bytes, size_t available);
void request_forget(struct connection *connection);

void delivery_init(struct connection *connection, int fd);
bool delivery_has_room(const struct connection *connection, size_t length);
bool delivery_has_room_for_acks(const struct connection *connection);

/* Returns false if the parcel is dropped, which happens only to a client that is not reading. */
bool delivery_send(struct connection *connection, const struct parcel *parcel);
void delivery_send_acks(struct connection *connection, const struct parcel *parcel);
void delivery_mark(struct connection *connection); /* to be flushed before the loop sleeps */
void delivery_flush(struct connection *connection);
void delivery_stop(struct connection *connection);
