/* The name server of one connection from an app. A granted name gets an address from the app's
 * pool, by which a direct connection then names it. No other name reaches a resolver. */
#pragma once

#include "init/broker/dns.h"
#include "init/broker/resolver.h"
#include "init/broker/state.h"
#include "init/broker/stream.h"

/* Zero is one for TCP with nothing pending. */
struct dns_server {
    bool has_packets; /* Each read is one message. Over TCP, each follows its length. */
    struct dns_pending {
        struct dns_query query;
        struct lookup *lookup;
    } * pending;
    size_t pending_count;
};

/* Takes queries from the stream and answers those that it can. The stream is woken for the rest. */
void dns_server_advance(struct dns_server *server, struct app *app, struct stream *stream);
bool dns_server_wants_input(const struct dns_server *server, size_t unparsed);
void dns_server_free(struct dns_server *server, struct app *app);
