/* Where a guarded app's connect() should go. This is routing, not a verdict: the broker judges what
 * it is sent, and the kernel what stays on loopback. */
#pragma once

#include <netinet/in.h>

#include "init/confine/boundary.h"

enum destination {
    DESTINATION_LOOPBACK, /* as it stands: the proxy's port, or one of the app's own listeners */
    DESTINATION_BROKER,
};

/* Returns one of those, or the negative errno with which the call should fail at once. */
int destination_of(const struct boundary *boundary, const struct sockaddr_in *to);
