/* Init's side of the tracer, for --trace-denials and --learn. */
#pragma once

#include "init/confine/boundary.h"

/* In the child, before it is confined: waits on `socket` until the tracer has attached. */
bool tracing_await(int socket, pid_t init);

/* Just after the fork. `socket` is the other end of the child's. */
void tracing_start(pid_t pid, int socket, const struct boundary *boundary, bool learns);

/* Once a learning tracer has gone: what it saw, as capabilities. */
void tracing_collect(struct strings *out);
