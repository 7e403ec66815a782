/* Which apps a boot runs, from which files, and as whom. */
#pragma once

#include "init/plan/plan.h"

void plan_apps(struct plan *plan); /* one, or those of BERTH_APPS */
