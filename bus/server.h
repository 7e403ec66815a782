/* The context bus. It loses nothing for a subscriber that is reading: the publisher waits.
 * The caller owns the loop, the counters and the identities, which must outlive the bus. A client's
 * fault costs it a request or its connection; only running out of memory is fatal. */
#pragma once

#include <ev.h>
#include <sys/types.h>

#include "bus/frame.h"

#define BUS_NAME_SIZE 256

struct bus_counters {
    uint64_t connections; /* open now */
    uint64_t subscriptions;
    uint64_t published;
    uint64_t delivered;
    uint64_t dropped; /* frames that a client missed by not reading */
    uint64_t denied;
};

struct bus_hooks {
    /* One line, which may hold a client's bytes. */
    void (*log)(const char *format, ...) __attribute__((format(printf, 1, 2)));

    /* Names the user, and returns what `check` needs to judge it, or NULL if all is allowed. */
    const void *(*identify)(uid_t uid, char name[BUS_NAME_SIZE]);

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
