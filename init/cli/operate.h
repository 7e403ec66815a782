/* --status, and the modes that answer `ask` rules. */
#pragma once

#include "init/cli/options.h"

int mode_status(const struct invocation *invocation);
int mode_pending(const struct invocation *invocation);
int mode_answer(const struct invocation *invocation);
