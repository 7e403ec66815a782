/* Makes the apps' clients trust the broker's CA. */
#pragma once

#include "init/plan/runtime.h"

/* Writes the files, lets each inspected app read them, and sets its variables. May refuse(). */
void certificates_publish(struct runtime *runtime);
