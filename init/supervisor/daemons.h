/* The daemons of the services file. They are the operator's own, and run unconfined. */
#pragma once

#include "init/plan/runtime.h"

/* Starts each in turn, and waits until it is ready. Refuses if one is not. */
void daemons_start(const struct runtime *runtime);
