/* libev, made to fail as its caller chooses. */
#pragma once

#include <ev.h>

/* `backend` is EVBACKEND_EPOLL, or EVBACKEND_SELECT for a few descriptors. `on_failure` is called,
 * with errno set, when the loop cannot be made or go on. It must not return. */
struct ev_loop *loop_new(unsigned backend, void (*on_failure)(const char *call));
