/* Names into addresses, through c-ares: /etc/hosts first, then DNS, for exactly the name given.
 * Answers are kept for as long as their TTL says. */
#pragma once

#include <ev.h>

#include "policy/net/host.h"

#define ANSWERS_MAX 16

struct answers {
    struct address addresses[ANSWERS_MAX];
    size_t count;
};

struct lookup {
    bool done, is_awaited;
    struct answers answers; /* none if it failed */
    ev_io *wake;            /* fed an event when it is done; NULL once abandoned */
    char name[HOST_NAME_LENGTH_MAX + 1];
};

/* The caller owns the result, which may be done already, and `wake` must outlive it. */
struct lookup *lookup_start(struct ev_loop *loop, const struct host *host, ev_io *wake);
void lookup_free(struct lookup *lookup); /* done or not */
