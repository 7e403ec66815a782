/* What the relay is told. */
#pragma once

#include "init/ipc/helper_config.h"

struct relay_route {
    int listener;
    char *remote; /* the socket of a broker outside; or NULL, and then it leads to an app's port */
    uint16_t port;
    int fence_ttl;
};

struct relay_config {
    struct helper_config common;
    struct relay_route *routes;
    size_t route_count;

    /* With a token, the app's lookups are taken from this listener to the broker outside. */
    struct relay_route dns;
    char *dns_token;
};

coder relay_config_coder;
