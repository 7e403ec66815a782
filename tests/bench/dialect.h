/* The bytes that each publish-subscribe server takes and gives. */
#pragma once

#include "tests/bench/load.h"

#define PAYLOAD_SIZE 128

struct bytes {
    const char *data;
    size_t length;
};

struct dialect {
    const char *name;
    void (*greet)(int fd);
    void (*subscribe)(int fd, const char *topic); /* returns once the server has taken it */

    /* On the topic "bench": what stands before the payload, each way, and what follows it. */
    struct bytes publish, event, ending;

    /* The answer to a publish, if there is one. A '#' stands for the number of subscribers. */
    struct bytes ack;
    struct bytes keepalive; /* may come between events */
};

const struct dialect *dialect_named(const char *name);
