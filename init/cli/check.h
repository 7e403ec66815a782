/* --check-policy and --compile-policy. Neither needs root or Landlock. */
#pragma once

#include "init/cli/options.h"

int mode_check(const struct invocation *invocation);
int mode_compile(const struct invocation *invocation);
