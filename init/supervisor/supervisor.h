/* The one loop that watches and stops the apps, for a boot and for single commands. */
#pragma once

#include "init/supervisor/spawn.h"

struct supervisor {
    const struct runtime *runtime;
    struct ev_loop *loop;
    struct child *children; /* one for each app */
    bool stopping, timed_out;
    int exit_code; /* once supervisor_run() has returned */

    /* Its own. */
    ev_io signals, keeper;
    ev_timer deadline, sweep;
    ev_tstamp kill_after;
    unsigned sweeps; /* since KILL was first sent */
    bool told_to_stop;
};

/* `keeper` is from keeper_start(), or -1. These two refuse on failure. */
void supervisor_init(struct supervisor *supervisor, const struct runtime *runtime, int keeper);

/* Starts the apps, and returns once every process has gone. */
void supervisor_run(struct supervisor *supervisor);

/* Ends at once whatever has been started. `supervisor` may still be zero. */
void supervisor_abandon(struct supervisor *supervisor);
