/* libev, made to fail as its caller chooses. */
#pragma once

#include <ev.h>

/* `on_failure` is called, with errno set, when the loop cannot be made or go on. It must not
 * return. */
struct ev_loop *loop_new(void (*on_failure)(const char *call));
