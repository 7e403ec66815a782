/* What init can tell the operator about itself. */
#pragma once

#include "init/supervisor/supervisor.h"

void status_write(struct json *json, const struct supervisor *supervisor);
