/* Carries the app's lookups to a broker outside the container: packets on one side, DNS over TCP on
 * the other. It reads none of them. */
#pragma once

#include <ev.h>
#include <stddef.h>

struct dns_relay {
    struct ev_loop *loop;
    char *remote, *token;
    size_t connections, arrivals;

    /* Those that have shown no token. The guard sends its own at once, so they can be pushed out.
     */
    struct bridge *strangers[64];
};

void dns_relay_adopt(void *relay, int client); /* for helper_listen() */
