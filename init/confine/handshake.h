/* Finishes a connect() that the guard makes for an app, while the app's thread waits. */
#pragma once

#include <ev.h>

#include "init/confine/socket_call.h"

/* Takes over `fd`, a copy of the caller's socket that is connecting. With a `target`, the peer is
 * the broker, which is told of it and has the last word. The call is answered within a few seconds,
 * and counts in `open` until then.
 *
 * A fence also drops the reset by which a writer learns that its peer has closed. `lifts_fence`
 * takes it off a connected socket, which is safe only if the app cannot connect that socket again.
 */
void handshake_start(struct ev_loop *loop, const struct socket_call *caller, int fd,
                     const struct sockaddr_in *target, bool lifts_fence, size_t *open);
