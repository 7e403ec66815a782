/* A boundary as Landlock rules. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/landlock.h"

/* `stdio` is what the app will have as 0, 1 and 2. Refuses if any rule cannot be added. The caller
 * closes the `fd`, which is -1 without Landlock. */
struct ruleset ruleset_build(const struct boundary *boundary, const int stdio[3]);

/* The same in two parts. Until it has been filled, the ruleset allows nothing. */
struct ruleset ruleset_create(const struct boundary *boundary);
void ruleset_fill(struct ruleset ruleset, const struct boundary *boundary, const int stdio[3]);

/* The same as if no path were protected, with the little more that the file guard needs. The app's
 * own ruleset comes on top of this one. */
struct ruleset ruleset_build_for_guard(const struct boundary *boundary, const int stdio[3]);
