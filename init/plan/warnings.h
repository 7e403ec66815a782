/* What is allowed, but is probably not what the operator thinks. */
#pragma once

#include "init/plan/runtime.h"

void warnings_print(const struct runtime *runtime);

void warnings_print_for_command(const struct runtime *runtime);
void warnings_print_for_roots(const struct plan *plan);
