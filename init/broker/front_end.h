/* The ways in which a client names its target and hears the answer. */
#pragma once

#include "init/broker/request.h"

enum broker_port {
    PORT_EGRESS,
    PORT_GITHUB,
};

enum preamble {
    PREAMBLE_INCOMPLETE,
    PREAMBLE_READ,     /* The request is started, or refused. */
    PREAMBLE_REJECTED, /* The client has been told, and there is no request. */
};

/* A front end has one of the first two operations. */
struct front_end {
    /* Reads a tunnel's target from the client's stream. `step` starts at 0, and is its to keep. */
    enum preamble (*read_preamble)(struct request *request, unsigned *step);

    /* Finds the target in an HTTP request's head, and starts or refuses the request. */
    void (*route)(struct request *request);

    /* Writes that a tunnel is open, or else the reply of a REQUEST_ANSWERED. */
    void (*answer_tunnel)(struct request *request, struct text *out);

    const struct front_end *inside; /* for what comes out of an inspected tunnel */
};

const struct front_end *front_end_for(enum broker_port port, uint8_t first_byte);
