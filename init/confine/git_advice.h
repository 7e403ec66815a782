/* Git gives up on a file that it wants to read and cannot. So before an app starts, git itself is
 * asked, inside the sandbox, whether it would want a hidden one. */
#pragma once

#include "init/confine/boundary.h"

/* Call in the confined process. Warns with the command that fixes it; without git, does nothing. */
void git_advise(const struct boundary *boundary, char *const *env);
