/* Whether each app's own connect() and lookups are led to the broker. */
#pragma once

#include "init/plan/plan.h"

void plan_direct(struct plan *plan);
