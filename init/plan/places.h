/* What a run has to itself, and whether the grants that rest on that can be held. These refuse. */
#pragma once

#include "init/plan/runtime.h"

void places_look_ahead(const struct runtime *runtime); /* at whether we may mount */

/* After the hidden paths are known. Each is a stage. */
void places_for_command(struct runtime *runtime); /* /dev/shm, terminals and /tmp */
void places_for_calls(struct runtime *runtime);   /* system:debug and system:ipc */
void places_for_tools(struct runtime *runtime);   /* Sets variables, and makes the caches. */

void places_restore(const struct runtime *runtime); /* once the command has gone */
