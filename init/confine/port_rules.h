/* A boundary's network as Landlock rules. */
#pragma once

#include "init/confine/boundary.h"
#include "init/confine/landlock.h"

uint64_t port_rules_handled(const struct boundary *boundary);
int port_rules_add(const struct ruleset *ruleset,
                   const struct boundary *boundary); /* 0 or -errno */
