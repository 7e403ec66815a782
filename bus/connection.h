/* The state that the server's three parts share. server.c reads, and makes and frees all of these;
 * it calls requests.c to act on a frame, which calls delivery.c to write. All that a client costs
 * is charged to its uid's account. */
#pragma once

#include "bus/queue.h"
#include "bus/server.h"
#include "bus/topics.h"

#define MIB ((size_t)1 << 20)

#define CONNECTIONS_MAX   256
#define SUBSCRIPTIONS_MAX 4096

/* How an account's 32 MiB is divided. */
#define TOPIC_BYTES_MAX (1 * MIB)
#define INBOUND_MAX     (3 * MIB)  /* read, but not yet acted on */
#define ASSEMBLY_MAX    (9 * MIB)  /* set aside for large frames that are still arriving */
#define OUTBOUND_MAX    (19 * MIB) /* queued for writing */

/* The share of OUTBOUND_MAX that may sit unread. It leaves room for the largest frame. */
#define STALLED_BYTES_MAX (10 * MIB)

/* A chore is any request but a publish that is accepted: it may cost a line in the log. An app that
 * has had its share waits for the next tick, and so leaves the processor to the others. One
 * that has been quiet can make all of its subscriptions at once. */
#define CHORES_AT_ONCE  4096
#define CHORES_PER_TICK 50
#define TICK            0.005

/* To read this much of a publish, only to find that it must wait, is a chore too. */
#define CHORE_BYTES 1024

struct account {
    LIST_ENTRY(account) link;
    uid_t uid;
    struct bus_user user;
    struct bus_usage own_usage; /* unless the user has one */
    struct bus_traffic *traffic;
    unsigned chores; /* Each tick takes some off. */
    size_t topic_bytes, inbound, assembly, outbound, stalled_bytes;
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
    bool read_closed;
    bool waiting; /* for room, with its next frame unread or unhandled */
    TAILQ_ENTRY(connection) waiting_link;
    const struct connection *awaited; /* the subscriber that it waits for, if any */
    bool sent_garbage;

    ev_io writer;
    struct queue queue;
    size_t extra_acks; /* bytes of them, queued while there was no room for events */
    bool write_closed;
    bool dirty;
    TAILQ_ENTRY(connection) dirty_link;

    ev_timer stall_timer; /* runs while the socket is full */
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
    ev_prepare prepare;
    ev_timer tick; /* runs while any account has chores */
    unsigned long last_number;
};
