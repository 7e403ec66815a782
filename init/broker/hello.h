/* The host that a TLS ClientHello names. Only the framing is read; TLS itself passes through. */
#pragma once

#include "policy/net/host.h"

enum hello {
    HELLO_NOT_TLS,
    HELLO_INCOMPLETE,
    HELLO_MALFORMED,
    HELLO_UNNAMED,
    HELLO_NAMED,
};

/* `bytes` is all that the client has sent to `port` so far. HELLO_NAMED fills `name`. */
enum hello hello_parse(const uint8_t *bytes, size_t length, uint16_t port, struct host *name);
