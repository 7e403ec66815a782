/* --doctor: what this kernel and container runtime enforce. */
#pragma once

#include "init/cli/options.h"

int mode_doctor(const struct invocation *invocation); /* Returns the exit code. */
