/* --learn: from what a command used to the smallest manifest that lets it. */
#pragma once

#include "init/cli/options.h"
#include "init/cli/stages.h"

int mode_learn(struct run *run, const struct invocation *invocation);
