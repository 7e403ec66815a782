/* Makes Berth's cgroups where the container may, and reports them with Berth's events. */
#pragma once

#include "init/plan/runtime.h"

/* Comes before any helper starts. Corrects the instances' limits to what could be made. Refuses if
 * a limit cannot be written, or if BERTH_REQUIRE_APP_CGROUPS is not met. */
void cgroups_make(struct runtime *runtime);
