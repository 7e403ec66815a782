/* What each frame from a client does. This module owns the subscriptions, and charges them. */
#pragma once

#include "bus/connection.h"

/* Acts on the whole frame at `bytes`, and perhaps on some after it, which it may overwrite. Returns
 * how many bytes that used: 0, having done nothing, if the frame has to wait for room. */
size_t request_handle(struct connection *connection, uint8_t *bytes, size_t available);

void request_unsubscribe_all(struct connection *connection);
