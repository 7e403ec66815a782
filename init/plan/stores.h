/* The credential stores that a contained command cannot read, and the parts that it is shown. */
#pragma once

#include "init/plan/plan.h"

/* Call once the write grants are known. */
void stores_hide(const struct plan *plan, struct boundary *boundary);
