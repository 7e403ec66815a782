/* What the broker changes in a request that has passed, and in its reply: above all, real
 * credentials go in and come back as stand-ins. Zero is a chain that changes nothing. */
#pragma once

#include "init/broker/dial.h"
#include "init/broker/sigv4.h"
#include "init/broker/state.h"
#include "init/broker/websocket.h"

struct filters {
    struct mask mask;
    struct sigv4 sigv4;
    struct frames frames; /* from the origin, once it has upgraded */
    bool takes_credentials;

    /* Where a reply is among its messages, each of which follows a prefix with its length. */
    bool is_grpc, is_aws_events, is_cut_off;
    size_t prefix_length;
    uint32_t message_left;
};

/* Whether the request may have to be signed again, which takes sigv4_hash_body() first. */
bool filters_need_body(const struct app *app, const struct host *host, const struct head *head);

/* Call it once the origin is connected and verified, before anything is sent. */
void filters_apply_to_request(struct filters *filters, const struct app *app,
                              const struct route *route, struct exchange *exchange);

/* Adds the host's credentials, as they now are, to what the reply is masked for. */
void filters_mask_credentials(struct filters *filters, const struct app *app,
                              const struct host *host);

void filters_apply_to_head(struct filters *filters, struct head *head); /* interim or final */

/* Rewrites the body so far, and the trailers at its end. The caller then takes all of the body. */
void filters_apply_to_body(struct filters *filters, struct message *reply);
void filters_free(struct filters *filters);
