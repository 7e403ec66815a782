/* One spelling of a host. Whatever an app sends is normalised once, here, and that value is the one
 * matched, resolved, logged and forwarded. */
#pragma once

#include "policy/net/address.h"
#include "policy/util/text.h"

#define HOST_NAME_LENGTH_MAX 253

struct host {
    char name[HOST_NAME_LENGTH_MAX + 1]; /* lower case, no final dot, IPv6 without brackets */
    uint16_t port;
    bool is_address;
    struct address address;
};

/* Each returns NULL, or what is wrong as a phrase that follows "the host". */
const char *host_parse_name(struct host *out, const char *name, size_t length);
const char *host_parse(struct host *out, const char *authority, size_t length, uint16_t usual_port);

bool host_equal(const struct host *a, const struct host *b);

/* name[:port] as in a URL. The port is left out if it is `usual_port`. */
void host_format(struct text *out, const struct host *host, uint16_t usual_port);

/* The same as a capability's scope, where no port means 80 and 443. */
void host_format_scope(struct text *out, const struct host *host);

#define PORT_UNSTATED 0
#define PORT_ANY      (-1)

struct host_pattern {
    char *glob; /* NULL if the pattern is unusable, and then it matches nothing */
    int port;
};

/* Returns NULL, or why the pattern can match no host. The caller frees `out->glob`. */
const char *host_pattern_parse(struct host_pattern *out, const char *scope);

/* In a grant an unstated port means 80 and 443. In a restriction it means every port. */
bool host_pattern_grants(const struct host_pattern *pattern, const struct host *host);
bool host_pattern_covers(const struct host_pattern *pattern, const struct host *host);
