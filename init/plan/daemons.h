/* The entries of the services file that this boot calls for. */
#pragma once

#include "init/plan/plan.h"

void plan_daemons(struct plan *plan);

/* The first app with a capability that the daemon's `when` matches, or NULL. */
const struct app *plan_daemon_caller(const struct plan *plan, const struct daemon *daemon);
