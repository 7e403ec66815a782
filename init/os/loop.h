/* libev, made to fail as the rest of us does: with a reason and exit 125. */
#pragma once

#include <ev.h>

struct ev_loop *loop_new(void);

/* When the kernel will not watch a descriptor, libev stops the watcher and calls it one last time.
 * This refuses then, for a watcher without which its process would wait for ever. */
void loop_require(int events, const char *what);
