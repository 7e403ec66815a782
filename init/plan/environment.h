/* The variables that an app gets on top of what it inherits. */
#pragma once

#include "init/plan/runtime.h"

void environment_for_apps(struct runtime *runtime);
void environment_for_command(struct runtime *runtime);
void environment_for_proxy(struct runtime *runtime);
