/* Init's and the helpers' counters, in Prometheus's text format. They start at zero with init, and
 * no restart of a helper resets one. */
#pragma once

#include "init/supervisor/supervisor.h"

void metrics_write(struct text *out, const struct supervisor *supervisor);
