/* Signals to all that we started. As PID 1 that is every process. */
#pragma once

#include <sys/types.h>

#define ANY_USER ((uid_t)-1)

/* Returns 0 if there were none, a positive number, or -ENOENT without a /proc to find them in. */
int descendants_signal(int signal, uid_t uid);
void descendants_kill(void); /* and wait for them */
