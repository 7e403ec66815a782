/* A run's id, its audit log, and the events of its start and end. */
#pragma once

#include "init/plan/plan.h"

void record_open(struct plan *plan); /* Sets `audit_path`. */
void record_boot(const struct plan *plan);
void record_end(int exit_code);
