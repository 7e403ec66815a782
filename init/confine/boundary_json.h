/* A boundary as JSON, for --exec, the tracer, and --describe and --why from either side of it. */
#pragma once

#include "init/confine/boundary.h"

/* Inside a sandbox, it names a file with that sandbox's own. */
#define BOUNDARY_VARIABLE "AGENT_INIT_BOUNDARY"

coder boundary_coder;
