/* How the guard hands an app's own connect() and lookups to the broker. */
#pragma once

#include "policy/net/preamble.h"
#include "policy/util/base.h"

/* The broker answers 0 after this many seconds at the latest, and a later failure is a reset. */
#define DIRECT_PATIENCE          0.005
#define DIRECT_BLOCKING_PATIENCE 2.0

#define DEFAULT_ADDRESS_POOL "198.18.0.0/15"

/* Any process can reach the DNS listener, so the first packet is the app's token, without its NUL.
 */
#define DNS_TOKEN_LENGTH 32

/* It takes the same time wherever they differ. */
static inline bool dns_token_matches(const char *token, const uint8_t *packet, size_t length)
{
    int difference = 0;

    if (strlen(token) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        difference |= (uint8_t)token[i] ^ packet[i];
    return difference == 0;
}
