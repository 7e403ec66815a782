/* --learn: what a command used, as capabilities in a memory file that outlives the tracer. */
#pragma once

#include "init/helpers/act.h"

void usage_open(int file);
void usage_observe(const struct boundary *boundary, const struct act *act);
