/* Keeps an app on loopback without privileges or namespaces. Landlock's port rules ignore the
 * address, so each socket() is trapped and answered with a socket bound to the loopback device,
 * which the app cannot undo. If the guard dies, socket() fails. */
#pragma once

#include <ev.h>
#include <sys/types.h>

#include "init/confine/fence.h"

#define GUARD_NESTING_FIX                                                                          \
    "grant the hosts in the outer sandbox and none here, or run this outside it"

struct guard {
    ev_io calls;
    uid_t uid; /* The broker knows an app by the owner of its socket. */
    struct fence fence;
};

/* Takes over `listener`, as returned by filter_load(FILTER_TRAP). */
void guard_start(struct guard *guard, struct ev_loop *loop, int listener);

/* A TCP socket that cannot leave the machine. Returns it, close-on-exec, or a negative errno. */
int guard_socket(int flags, struct fence fence);
