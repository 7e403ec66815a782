/* Keeps an app on loopback without privileges or namespaces. Landlock's port rules ignore the
 * address, so each socket() is trapped and answered with a socket bound to the loopback device,
 * which the app cannot undo. If the guard dies, socket() fails.
 *
 * Where port rules cannot say which loopback listeners are in reach, the fence does: the socket
 * drops every packet whose TTL is below its own. Ordinary listeners send 64, the broker sends 255,
 * and each app has a value of its own, so two apps never complete a handshake. */
#pragma once

#include <ev.h>
#include <stdbool.h>
#include <sys/types.h>

#define FENCE_TTL_MAX 255
#define GUARD_NESTING_FIX                                                                          \
    "grant the hosts in the outer sandbox and none here, or run this outside it"

struct fence {
    int ttl;            /* 0 for no fence */
    bool own_listeners; /* The app can also reach what it listens on. */
};

struct guard {
    ev_io calls;
    uid_t uid; /* The broker knows an app by the owner of its socket. */
    struct fence fence;
};

/* Takes over `listener`, as returned by filter_load(FILTER_TRAP). */
void guard_start(struct guard *guard, struct ev_loop *loop, int listener);

/* A TCP socket that cannot leave the machine. Returns it, close-on-exec, or a negative errno. */
int guard_socket(int flags, struct fence fence);

/* Whether ordinary sockets send with a TTL below the fence's. */
bool fence_can_hold(int ttl);
