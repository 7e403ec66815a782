/* --watch: the broker's decisions as they are made, and its questions answered from a terminal. */
#pragma once

#include "init/cli/options.h"

int mode_watch(const struct invocation *invocation);
