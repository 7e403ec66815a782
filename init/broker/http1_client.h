/* HTTP/1 towards an origin: one exchange at a time. */
#pragma once

#include "init/broker/http1.h"

/* Zero but for `stream`, it is one that has yet to be used. */
struct http1_client {
    struct stream *stream;
    struct exchange *exchange; /* NULL while it is idle */
    struct http1 parser;
    enum framing framing; /* of what is left to send */
    bool has_served;
};

/* A proxy is given the whole URL. */
void http1_client_begin(struct http1_client *client, struct exchange *exchange,
                        const char *authority, bool is_to_proxy);

/* Returns false once the connection is idle and of no more use. */
bool http1_client_advance(struct http1_client *client);

/* Returns whether it can serve again. If the exchange is unfinished, closing will send a reset. */
bool http1_client_end(struct http1_client *client);
