/* Carries the app's lookups to a broker outside the container: packets on one side, DNS over TCP on
 * the other. It reads none of them. */
#pragma once

#include <ev.h>
#include <stddef.h>

struct dns_relay {
    struct ev_loop *loop;
    char *remote, *token;
    size_t connections;
};

void dns_relay_adopt(void *relay, int client); /* for helper_listen() */
