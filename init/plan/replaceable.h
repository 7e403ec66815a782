/* Whether an app could change a file that we rely on. */
#pragma once

#include "init/plan/plan.h"

/* The first that could, or NULL. */
const struct app *plan_who_can_replace(const struct plan *plan, const char *path);
