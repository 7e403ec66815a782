/* What the bus is told. */
#pragma once

#include "init/ipc/helper_config.h"

struct bus_config {
    struct helper_config common;
    int listener;
};

coder bus_config_coder;
