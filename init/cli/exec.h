/* --exec: one command under a booted app's boundary. Init decides and describes; this process
 * confines and supervises, so nothing of the command passes through PID 1. */
#pragma once

#include "init/cli/options.h"
#include "init/cli/stages.h"

int mode_exec(struct run *run, const struct invocation *invocation);
