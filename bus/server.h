/* The context bus. It loses nothing for a subscriber that is reading: the publisher waits.
 * The caller owns the loop, the counters and the identities, which must outlive the bus. A client's
 * fault costs it a request or its connection; only running out of memory is fatal. */
#pragma once

#include <ev.h>
#include <sys/types.h>

#include "bus/payload.h"

#define BUS_NAME_SIZE 256

struct bus_traffic {
    uint64_t published, delivered, denied;
    uint64_t dropped; /* frames that a client missed by not reading */
};

struct bus_counters {
    uint64_t connections, subscriptions; /* of all users, now */
    struct bus_traffic others;           /* of those that are given no `usage` */
};

/* What one user has of the bus. It outlasts a bus that dies, and then shows what was lost. */
struct bus_usage {
    struct bus_traffic traffic;
    uint32_t connections, subscriptions;
    uint32_t subscriptions_lost; /* The bus clears it once the user has as many again. */
    bool is_cut_off;             /* It had a connection that it will never make again. */
};

struct bus_user {
    char name[BUS_NAME_SIZE];
    const void *identity;    /* what `check` needs to judge it, or NULL if all is allowed */
    unsigned payloads;       /* the kinds that its subscribers can take */
    struct bus_usage *usage; /* may be NULL */
};

struct bus_hooks {
    /* One line, which this user has caused and which may hold its bytes. */
    void (*log)(const struct bus_user *user, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

    /* `user` starts as one who has no name, may do anything and takes any payload. */
    void (*identify)(uid_t uid, struct bus_user *user);

    /* An event of this publisher was kept from a subscriber that could not take it. */
    void (*withheld)(const struct bus_user *publisher, const struct bus_user *subscriber,
                     struct slice topic);

    /* Returns NULL, or why this publish or subscribe is refused. */
    const char *(*check)(const void *identity, enum frame_kind kind, struct slice topic);

    /* How many of the bytes sent on this socket its peer has yet to read. */
    size_t (*unread)(int fd);

    struct bus_counters *counters;
};

struct bus;

struct bus *bus_new(struct ev_loop *loop, const struct bus_hooks *hooks);
void bus_adopt(struct bus *bus, int fd); /* Takes over a connected, non-blocking socket. */
void bus_free(struct bus *bus);          /* once every client has gone */
