/* Private mounts over hidden and read-only paths, where the system lets us have a mount namespace.
 * Plain Docker does not; a laptop with user namespaces does. */
#pragma once

#include "init/confine/boundary.h"

/* Found by trying, in a child. If that is started early, it runs while we plan. */
void mounts_start_probe(void);
bool mounts_are_allowed(void);

bool mounts_are_needed(const struct boundary *boundary);

/* In the child, before it gives up its privileges. Returns 0 or a negative errno. */
int mounts_apply(const struct boundary *boundary, const struct ruleset *rulesets, size_t count);
