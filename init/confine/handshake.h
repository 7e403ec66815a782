/* Finishes a connect() that the guard makes for an app, while the app's thread waits. */
#pragma once

#include <ev.h>

#include "init/confine/socket_call.h"

/* Takes over `fd`, a copy of the caller's socket that is connecting. With a `target`, the peer is
 * the broker, which is told of it and has the last word. The call is answered within a few seconds,
 * and counts in `open` until then. */
void handshake_start(struct ev_loop *loop, const struct socket_call *caller, int fd,
                     const struct sockaddr_in *target, size_t *open);
