/* A process of its own that watches an app's system calls, for --trace-denials and --learn. It
 * attaches while the app's process still has our uid, which needs no capability, and then takes the
 * app's uid, which lets it read that process's folder in /proc. It only watches: if it dies, the
 * app runs on, confined as before. */
#pragma once

#include "init/confine/boundary.h"

/* In the child, before it is confined: waits on `socket` until the tracer has attached. */
bool tracer_await(int socket);

/* In the supervisor, just after the fork. `socket` is the other end of the child's. */
void tracer_start(pid_t pid, int socket, const struct boundary *boundary, bool learns);
