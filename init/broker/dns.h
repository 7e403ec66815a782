/* A DNS query from an app and our reply to it, through c-ares. */
#pragma once

#include <ares.h>

#include "policy/net/host.h"

struct dns_query {
    ares_dns_record_t *record;
    ares_dns_rcode_t fault; /* ARES_RCODE_NOERROR if `host` is what it asks about */
    struct host host;
    bool wants_ipv4;
};

/* Returns false for bytes that deserve no reply. Otherwise the caller frees the query. */
bool dns_query_parse(struct dns_query *out, const uint8_t *bytes, size_t length);
void dns_query_free(struct dns_query *query);

/* Appends nothing if the question cannot be repeated. `address` may be NULL. */
void dns_write_reply(struct text *out, const struct dns_query *query, ares_dns_rcode_t code,
                     const struct address *address);
