/* Init's end of the control socket. It is open for as long as the process lives. */
#pragma once

#include "init/supervisor/supervisor.h"

/* Refuses on failure. Returns whether an operator can be told from an app, and so be served. */
bool control_open(const struct supervisor *supervisor);
