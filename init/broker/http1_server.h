/* HTTP/1 towards the app: one request at a time comes off its stream, and the reply goes back. */
#pragma once

#include "init/broker/front_end.h"

struct http1_server {
    struct http1 parser;
    enum framing framing; /* of what is left to send */
    bool has_replied;     /* The reply's head has gone, and cannot be taken back. */
    bool closes;          /* The connection ends with this reply. */
};

enum http1_outcome {
    HTTP1_WAITING,
    HTTP1_DONE, /* Another request may follow. */
    HTTP1_CLOSE,
    HTTP1_ABORT,
};

void http1_server_begin(struct http1_server *server);

/* Returns false until the request has been started or refused. */
bool http1_server_read_head(struct http1_server *server, struct request *request,
                            const struct front_end *front_end);

/* Then, unless it asks for a tunnel: moves the bodies along, as far as there is room. */
enum http1_outcome http1_server_relay(struct http1_server *server, struct request *request);
