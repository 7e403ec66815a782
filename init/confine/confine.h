/* The steps between fork and exec. */
#pragma once

#include "init/confine/ruleset.h"

struct confinement {
    const struct boundary *boundary;
    struct ruleset ruleset;
    int parent;            /* a socket, over which the guard's descriptor goes */
    bool starts_elsewhere; /* Our working folder is not the app's. */
};

/* Returns 0, or a negative errno with the step that failed. The caller must not go on then. */
int confine(const struct confinement *confinement, const char **failed_step);

/* Berth's audit events for a process that confine() has passed. */
void confine_announce(const struct boundary *boundary);

/* Marks every descriptor above stderr close-on-exec. */
int seal_descriptors(void);
