/* IP addresses, ranges of them, and which ranges the broker will dial. */
#pragma once

#include <netinet/in.h>

#include "policy/util/base.h"

/* IPv4 is held in its IPv4-mapped form, so the two spellings of one address are one value. */
struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    unsigned bits; /* of the 128 */
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,   /* refused unless network:private covers it */
    ADDRESS_FORBIDDEN, /* link-local, metadata, multicast, unspecified: always refused */
};

/* Four decimal parts, or IPv6 without brackets or zone. */
bool address_parse(const char *string, struct address *out);
bool address_from_socket(const struct sockaddr *socket_address, struct address *out,
                         uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
void address_format(const struct address *address, char out[INET6_ADDRSTRLEN]);
enum address_class address_classify(const struct address *address);

/* "10.0.0.0/8", or a bare address. Bits past the prefix are ignored. */
bool range_parse(const char *string, struct range *out);
bool range_covers(const struct range *range, const struct address *address);
bool range_is_forbidden(const struct range *range); /* all of it */
