/* --publish and --subscribe: the bus from a shell. */
#pragma once

#include "init/cli/options.h"

int mode_publish(const struct invocation *invocation);
int mode_subscribe(const struct invocation *invocation);
