/* --berth: what Berth's newest entrypoint does at a boot, and we otherwise do not. Each is a stage,
 * and does nothing without that flag. */
#pragma once

#include "init/plan/runtime.h"

void like_berth_announce(const struct plan *plan);
void like_berth_write_policies(struct runtime *runtime);
void like_berth_grant_packages(struct runtime *runtime);
