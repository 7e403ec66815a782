/* Carries connections to where a guarded app cannot: from outside the container to its listeners on
 * loopback, and from the broker's port to a broker outside the container. It reads none of it. */
#pragma once

#include "init/helpers/helper.h"

extern const struct helper_ops relay_helper;
