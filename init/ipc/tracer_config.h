/* What the tracer is told. Its channel leads to the process that it is to trace. */
#pragma once

#include "init/ipc/helper_config.h"

struct tracer_config {
    pid_t pid;
    char *boundary; /* as JSON */
    int usage_file; /* for --learn, which gets NUL-ended capabilities there; or -1 */
};

coder tracer_config_coder;
