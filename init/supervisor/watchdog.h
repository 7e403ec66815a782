/* Holds a limit on memory where no cgroup does: adds up what the processes hold, and kills the
 * largest until the rest fit. It looks more often the nearer they are to the limit, and without a
 * limit it never wakes. */
#pragma once

#include "init/supervisor/kills.h"

void watchdog_start(struct ev_loop *loop, const struct runtime *runtime);

/* Counts what descends from this process, an --exec, as the app's. */
void watchdog_add_command(size_t app, pid_t pid);

/* Sets `bytes` for each app, as a limit would count them. Returns false if /proc cannot tell. */
bool watchdog_measure(uint64_t *bytes);

/* What has been killed below such a process. It is borrowed until the loop goes on. */
const struct kills *watchdog_kills_below(pid_t pid);
