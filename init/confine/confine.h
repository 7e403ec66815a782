/* The steps between fork and exec. */
#pragma once

#include <stdnoreturn.h>

#include "init/confine/ruleset.h"

struct confinement {
    const struct boundary *boundary;
    struct ruleset ruleset;
    struct ruleset outer;  /* with a file guard: the one that it shares with the app */
    int file_guard;        /* and a socket to it */
    int parent;            /* a socket, over which the guard's descriptor goes */
    bool starts_elsewhere; /* Our working folder is not the app's. */

    /* The parent fills the ruleset after the fork, and then writes a byte to this pipe. */
    bool awaits_rules;
    int rules_done;
};

/* The part that comes before the app is forked off its file guard. Returns 0 or a negative errno.
 */
int confine_with_guard(const struct confinement *confinement);

/* Whether init gets the trapped calls. Otherwise a file guard does, or there are none. */
bool confine_traps_reach_init(const struct boundary *boundary);

/* Returns 0, or a negative errno with the step that failed. The caller must not go on then. */
int confine(const struct confinement *confinement, size_t *failed_step);
noreturn void confine_refuse(const struct boundary *boundary, size_t step, int error);

/* Berth's audit events for a process that confine() has passed. */
void confine_announce(const struct boundary *boundary);

/* Marks every descriptor above stderr close-on-exec. */
int seal_descriptors(void);
