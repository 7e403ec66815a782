/* --describe and --why: which boundary they are about, and how their answers are printed. */
#pragma once

#include "init/cli/options.h"

int mode_describe(const struct invocation *invocation);
int mode_why(const struct invocation *invocation);
