/* SOCKS5 (RFC 1928): no authentication, and CONNECT only. */
#pragma once

#include "policy/net/host.h"

#define SOCKS_VERSION 5

enum socks_code {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_UNREACHABLE = 4,
    SOCKS_BAD_COMMAND = 7,
    SOCKS_BAD_ADDRESS = 8,
};

/* Each returns how many bytes the message takes, or 0 if it is not all there yet. */
size_t socks_parse_greeting(const uint8_t *bytes, size_t length, bool *acceptable);
size_t socks_parse_request(const uint8_t *bytes, size_t length, struct host *target,
                           enum socks_code *code);

void socks_write_choice(struct text *out, bool acceptable);
void socks_write_reply(struct text *out, enum socks_code code);
