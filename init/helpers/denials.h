/* --trace-denials: one line for each distinct denied call, with what would allow it. */
#pragma once

#include "init/helpers/act.h"

void denials_observe(const struct boundary *boundary, const struct act *act);
