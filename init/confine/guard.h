/* Keeps an app on loopback without privileges or namespaces. Landlock's port rules ignore the
 * address, so each socket() is trapped and answered with a socket bound to the loopback device,
 * which the app cannot undo. If the guard dies, socket() fails.
 *
 * With direct connections, it also leads connect() and DNS queries to the broker. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/traps.h"

/* For a guarded boundary, which it borrows. It lives as long as the process. */
void guard_start(struct traps *traps, struct ev_loop *loop, const struct boundary *boundary);
