/* Finds out whether a guarantee holds by trying to break it, in a confined child, on files and
 * loopback sockets of our own. */
#pragma once

#include "init/confine/guarantees.h"

enum trial_result {
    TRIAL_HELD,
    TRIAL_OPEN,
    TRIAL_UNTESTED, /* The act fails here even unconfined, or confinement could not be set up. */
};

struct trial {
    enum trial_result finding;
    struct standing standing; /* what we would claim */
    const char *why_untested;
};

/* Runs `act` in a process that a file guard serves. Returns whether it succeeded, or a negative
 * errno. It may also exit. */
typedef int guarded_runner(const struct boundary *boundary, bool (*act)(void));

/* Call it once, before any other child is started. The strings are static. */
void probes_run(struct trial out[GUARANTEE_COUNT], guarded_runner *run_guarded);
