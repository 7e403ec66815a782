/* The context bus as a helper: its log, who its clients are, and the rules on topics. */
#pragma once

#include "init/helpers/helper.h"

extern const struct helper_ops bus_helper;
