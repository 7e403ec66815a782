/* How the guard tells the broker where an app's own connect() was aimed. */
#pragma once

#include <netinet/in.h>

#define DIRECT_MARK 0xfe /* which starts neither HTTP nor SOCKS */
#define DNS_PORT    53

/* The first bytes of a connection to the broker's port. The answer is one byte: 0, or an errno. */
struct direct_preamble {
    uint8_t mark;
    uint8_t is_blocking;
    uint16_t port; /* in network order */
    struct in_addr address;
};
