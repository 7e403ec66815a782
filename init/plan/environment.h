/* The variables that an app gets on top of what it inherits. */
#pragma once

#include "init/plan/runtime.h"

void environment_for_apps(struct runtime *runtime);
void environment_for_command(struct runtime *runtime);
void environment_for_proxy(struct runtime *runtime);

/* --env NAME=VALUE: first so that planning sees it, and last so that it wins. */
void environment_plan_given(struct plan *plan);
void environment_restore_given(struct runtime *runtime);
