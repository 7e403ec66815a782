/* HTTP/2 towards the app, inside an inspected tunnel. Each stream is a request of its own, and a
 * refusal or a fault ends only that stream. */
#pragma once

#include "init/broker/front_end.h"

struct http2_server;

struct http2_server *http2_server_new(struct client *client, const struct front_end *front_end);
void http2_server_free(struct http2_server *server); /* NULL is fine. */

/* Returns false once the connection is over. */
bool http2_server_advance(struct http2_server *server);

/* Says goodbye, unless it has had a request since the last call. */
void http2_server_end_if_idle(struct http2_server *server);
