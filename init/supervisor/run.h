/* Each kind of run, from plan to exit code. */
#pragma once

#include "init/plan/plan.h"

/* Call first. Settles stdio and what a refusal does. */
void run_prepare(const struct settings *settings, bool is_exec);

int run_boot(const struct settings *settings);
int run_serve_egress(const struct settings *settings, const char *socket);

/* These run one command. For run_exec(), `plan` has one app, with its environment. */
int run_contained(enum run_kind kind, const struct settings *settings);
int run_exec(struct plan *plan);

/* Says what became of a command's output, and returns `exit_code`. With no `denied`, the refusals
 * are those of our own broker. */
int run_report(int exit_code, const struct strings *denied);
