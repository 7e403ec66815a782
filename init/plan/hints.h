/* After a contained command has failed: the grants whose lack is known to have been in its way. */
#pragma once

#include "init/confine/emulator.h"
#include "init/plan/runtime.h"

/* Adds each as it is written on the command line, and appends one line that gives the reasons. */
void hints_find(struct strings *flags, struct text *line, const struct runtime *runtime,
                const struct emulator *emulator, int exit_code);
