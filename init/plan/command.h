/* What each app runs: the command given, or its Berth runtime. */
#pragma once

#include "init/plan/plan.h"

/* In a dry run, an app whose command cannot be told is left with none. */
void plan_commands(struct plan *plan);
