/* The helpers' sockets. Init binds each and keeps it, so nobody waits for a helper, and a restarted
 * one takes over. */
#pragma once

#include "init/ipc/relay_config.h"
#include "init/plan/runtime.h"

struct listeners {
    int bus, egress, github, dns; /* each may be -1 */
    struct relay_route *routes;
    size_t route_count;
    const char *served_path; /* of --serve-egress, to be removed at the end */
};

/* Sets the runtime's ports where the plan leaves them to the kernel. Refuses on failure. */
void listeners_open(struct listeners *listeners, struct runtime *runtime);
void listeners_serve(struct listeners *listeners, const char *path); /* for --serve-egress */
