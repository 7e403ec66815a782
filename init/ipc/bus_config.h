/* What the bus is told. */
#pragma once

#include "init/ipc/helper_config.h"

struct bus_config {
    struct helper_config common;
    int listener;
    enum sdk_runtime *sdks; /* one for each app */
    size_t sdk_count;
};

coder bus_config_coder;
