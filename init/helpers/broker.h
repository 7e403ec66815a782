/* The egress broker as a helper: its listeners, and which app is calling. */
#pragma once

#include "init/helpers/helper.h"

extern const struct helper_ops broker_helper;
