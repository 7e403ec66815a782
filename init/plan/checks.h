/* Each refuses a run that would not be what it claims. */
#pragma once

#include "init/plan/runtime.h"

void check_identity(const struct plan *plan);
void check_audit_file(const struct plan *plan);
void check_guarantees(const struct plan *plan);
void check_hiding(const struct runtime *runtime);
