/* A boundary as JSON, for --exec, the tracer, and --describe and --why from either side of it. */
#pragma once

#include "init/confine/boundary.h"

coder boundary_coder;
