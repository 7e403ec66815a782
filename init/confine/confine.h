/* The steps between fork and exec. */
#pragma once

#include <stdnoreturn.h>

#include "init/confine/ruleset.h"

struct confinement {
    const struct boundary *boundary;
    struct ruleset ruleset;
    int parent;            /* a socket, over which the guard's descriptor goes */
    bool starts_elsewhere; /* Our working folder is not the app's. */
};

/* Returns 0, or a negative errno with the step that failed. The caller must not go on then. */
int confine(const struct confinement *confinement, size_t *failed_step);
noreturn void confine_refuse(const struct boundary *boundary, size_t step, int error);

/* Berth's audit events for a process that confine() has passed. */
void confine_announce(const struct boundary *boundary);

/* Marks every descriptor above stderr close-on-exec. */
int seal_descriptors(void);
