/* Where the broker sends traffic, whom it trusts, and its CA. */
#pragma once

#include "init/plan/plan.h"

const char *system_roots_path(void); /* NULL if the system has none */

void plan_egress(struct plan *plan);
void plan_remote_egress(struct plan *plan); /* after plan_stand_ins() */
