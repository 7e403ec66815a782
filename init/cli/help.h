/* --help and --version. */
#pragma once

#include "init/cli/options.h"

int mode_help(const struct invocation *invocation);
int mode_version(const struct invocation *invocation);
