/* --rpc: copies bytes between our stdio and an app's RPC socket. */
#pragma once

#include "init/cli/options.h"

int mode_rpc(const struct invocation *invocation);
