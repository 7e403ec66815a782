/* The plan of one command, which needs no manifest, container or root. */
#pragma once

#include "init/plan/plan.h"

void plan_containment(struct plan *plan);    /* for --containment and --learn */
void plan_private_folder(struct plan *plan); /* Chooses its name. */

/* For --exec. Takes over a booted app's boundary and environment. */
void plan_exec(struct plan *plan, struct boundary boundary, struct strings env);
