/* A process of its own that watches an app's system calls, for --trace-denials and --learn. It
 * attaches while the app's process still has our uid, which needs no capability, and then, but for
 * --learn, takes the app's uid, which lets it read that process's folder in /proc. It only watches:
 * if it dies, the app runs on, confined as before. */
#pragma once

#include <stdnoreturn.h>

noreturn void tracer_run(void);
