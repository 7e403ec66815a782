/* A client of the bus, on a connected blocking socket that the caller owns.
 * Functions return 0 or a negative errno. */
#pragma once

#include "bus/frame.h"

int bus_send(int fd, const struct frame *frame);

/* -EPIPE once the bus has closed. On success the caller releases the frame. */
int bus_receive(int fd, struct frame *out);
