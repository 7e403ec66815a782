/* Says which loopback listeners an app can reach, where Landlock's port rules cannot.
 *
 * The app's sockets drop every packet whose TTL is below their own. Ordinary listeners send 64 and
 * brokers send 255. Each fenced app of a network namespace has a value of its own in between, so no
 * two complete a handshake, and a broker can tell another agent-init's apps from its own. */
#pragma once

#include <stdbool.h>

#define FENCE_BROKER_TTL  255
#define FENCE_HIGHEST_TTL 254

#define GUARD_NESTING_FIX                                                                          \
    "grant the hosts in the outer sandbox and none here, or run this outside it"

struct fence {
    int ttl;            /* 0 for no fence */
    bool own_listeners; /* The app can also reach what it listens on. */
};

/* These return a negative errno on failure. */
int fence_apply(int fd, struct fence fence);
int fence_usual_ttl(void);     /* what ordinary sockets send */
int fence_ttl_of_peer(int fd); /* in the handshake of an accepted connection */

/* A TCP socket that cannot leave the machine. Returns it, close-on-exec, or a negative errno. */
int guard_socket(int flags, struct fence fence);

/* The socket sends `ttl`, or the usual one for 0, and hears brokers alone. */
int fence_admit_broker_only(int fd, int ttl);

/* Its TTL is too low for any app's fence, and too high for ordinary listeners. Refuses on failure.
 */
struct fence fence_for_bind_ports(void);

/* Gives the fence, if there is one, a value that is ours until we exit. Refuses if none is left. */
void fence_claim(struct fence *fence);
