/* /etc/passwd and /etc/group, rewritten atomically, and only if they would change. */
#pragma once

#include "init/plan/plan.h"

void users_add(const struct plan *plan);
