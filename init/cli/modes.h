/* From a parsed command line to its mode, and what a refusal means there. */
#pragma once

#include "init/cli/options.h"

/* Runs the mode, or reports the fault. Returns the exit code. */
int invocation_run(const struct invocation *invocation);
