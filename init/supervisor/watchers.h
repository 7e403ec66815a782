/* The operators who are running --watch. Init never waits for one: what does not fit in its socket
 * is counted, and left out. */
#pragma once

#include "init/ipc/control.h"

#define WATCHERS_MAX 8

/* The socket stays the caller's. The first returns false if there are too many. */
bool watchers_add(int fd);
bool watchers_remove(int fd); /* Returns whether it was one. */
size_t watchers_count(void);

void watchers_tell(enum watch_kind kind, const char *app, uint64_t id, const char *format, ...)
    PRINTF(4, 5);
