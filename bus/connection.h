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
    uint8_t *input;
    size_t input_length;
    size_t assembling; /* the size of the large frame that `input` has room for, or 0 */
    bool ended;        /* No more will be read. */
    bool waiting;      /* for room, with its next frame unread or unhandled */
    TAILQ_ENTRY(connection) waiting_link;

    ev_io writer;
    struct queue queue;
    bool deaf; /* No more will be written. */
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
    struct connections waiting, dirty;
    bool room_made; /* Those waiting should try again. */
    ev_prepare settle;
    unsigned long last_number;
};

/* Returns false, having done nothing, if the frame has to wait for a subscriber. */
bool request_handle(struct connection *connection, const uint8_t *body, size_t length);
void request_forget(struct connection *connection);

void delivery_init(struct connection *connection, int fd);
bool delivery_has_room(const struct connection *connection, size_t length);

/* Queues a frame, given as `shared` if it is above QUEUE_COPY_MAX. Returns false if it is dropped,
 * which happens only to a client that is not reading. */
bool delivery_send(struct connection *connection, const uint8_t *bytes, size_t length,
                   struct block *shared);
void delivery_mark(struct connection *connection); /* to be flushed before the loop sleeps */
void delivery_flush(struct connection *connection);
void delivery_stop(struct connection *connection);
