/* The ways in which a client names its target and hears the answer. */
#pragma once

#include "init/broker/request.h"

enum broker_port {
    PORT_EGRESS,
    PORT_GITHUB,
    PORT_DNS, /* a packet a query, and no front end */
};

enum preamble_outcome {
    PREAMBLE_INCOMPLETE,
    PREAMBLE_UNNAMED,  /* It has been told yes. Call again as it speaks, or when overdue. */
    PREAMBLE_READ,     /* The request is started, or refused. */
    PREAMBLE_REJECTED, /* The client has been told, and there is no request. */
    PREAMBLE_DNS,      /* It has been told that it is connected to a name server. */
};

/* A front end's own state. It starts as zero. */
struct preamble {
    bool is_greeted;
    bool is_answered; /* The client has been told that its tunnel is open. */
    double patience;  /* if set, for the wait that follows; a tunnel is then answered as open */
    bool is_overdue;
    struct address address;
};

/* A front end has one of the first two operations. */
struct front_end {
    /* Reads a tunnel's target from the client's stream. */
    enum preamble_outcome (*read_preamble)(struct request *request, struct preamble *state);

    /* Finds the target in an HTTP request's head, and starts or refuses the request. */
    void (*route)(struct request *request);

    /* Writes that a tunnel is open, or else the reply of a REQUEST_ANSWERED. */
    void (*answer_tunnel)(struct request *request, struct text *out);

    const struct front_end *inside; /* for what comes out of an inspected tunnel */
};

const struct front_end *front_end_for(const struct app *app, enum broker_port port,
                                      uint8_t first_byte);
