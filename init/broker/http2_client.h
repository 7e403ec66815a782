/* HTTP/2 towards an origin: many exchanges at once, each on a stream of its own. */
#pragma once

#include "init/broker/http2.h"

struct http2_client {
    struct http2 http2;
    bool has_served;
};

void http2_client_init(struct http2_client *client, struct stream *stream);
bool http2_client_has_room(struct http2_client *client);

void http2_client_begin(struct http2_client *client, struct exchange *exchange,
                        const char *authority);
void http2_client_end(struct http2_client *client, struct exchange *exchange);

/* Returns false once the connection is over. Its exchanges have then been told. */
bool http2_client_advance(struct http2_client *client);
