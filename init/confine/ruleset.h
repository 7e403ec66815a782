/* A boundary as Landlock rules. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/landlock.h"

/* `stdio` is what the app will have as 0, 1 and 2. Refuses if any rule cannot be added. */
struct ruleset ruleset_build(const struct boundary *boundary, const int stdio[3]);
