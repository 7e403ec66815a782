/* Git gives up on a file that it wants to read and cannot. So before an app starts, git itself is
 * asked whether it would want a hidden one. */
#pragma once

#include "init/confine/boundary.h"

/* Warns with the command that fixes it. `env` is the app's. With no git that is out of the app's
 * reach, it does nothing. */
void git_advice_print(const struct boundary *boundary, const struct strings *env);
