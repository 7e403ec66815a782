/* An app never holds a real UDP socket: one can be sent out of any device. It gets a stand-in, over
 * which the broker answers DNS, and whose other calls are answered well enough for resolvers. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/socket_call.h"
#include "init/confine/traps.h"

/* Answers socket(). Returns a negative errno if it has not. */
int guard_udp_supply(const struct boundary *boundary, struct socket_call *caller);

/* For any other call on a stand-in. */
enum trap_result guard_udp_handle(const struct boundary *boundary, struct socket_call *caller);
