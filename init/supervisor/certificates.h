/* Makes the apps' clients trust the broker's CA. */
#pragma once

#include "init/plan/runtime.h"

void certificates_publish(struct runtime *runtime);
