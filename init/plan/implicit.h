/* What a process needs beyond its policy, and what is hidden from it. */
#pragma once

#include "init/plan/runtime.h"

/* Paths that do not exist yet are left out, so a run calls it after set-up. */
void implicit_grant(struct runtime *runtime);
