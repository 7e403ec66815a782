/* Names into addresses, through c-ares: /etc/hosts first, then DNS, for exactly the name given.
 * Answers are kept for as long as their TTL says, and lookups of one name share one query. A change
 * to /etc/hosts or /etc/resolv.conf counts within a second. */
#pragma once

#include <ev.h>
#include <sys/queue.h>

#include "init/broker/resolver_files.h"

#define ANSWERS_MAX     16
#define LOOKUP_PATIENCE 4.5 /* Every lookup is done within this many seconds. */

struct answers {
    struct address addresses[ANSWERS_MAX];
    size_t count;
};

struct lookup {
    bool done;
    struct answers answers; /* none if it failed */
    const char *failure;    /* why, in static words; NULL if it did not */
    bool is_unknown_name;   /* It failed as there is no such name or address, not for a fault. */

    /* The resolver's own. */
    ev_io *wake;
    LIST_ENTRY(lookup) link;
};

/* The caller owns the result, which may be done already. If not, `wake` is fed an EV_CUSTOM event
 * when it is, and must outlive it. Every call must give the same loop. */
struct lookup *lookup_start(struct ev_loop *loop, const struct host *host, ev_io *wake);
void lookup_free(struct lookup *lookup); /* done or not; NULL is fine */
