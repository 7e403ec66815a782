/* What each app runs: the command given, or its Berth runtime. */
#pragma once

#include "init/plan/plan.h"

/* In a dry run, an app whose command cannot be told is left with none. */
void plan_commands(struct plan *plan);

/* The runtime that the app's command starts, whether we chose it or it was given. */
enum sdk_runtime command_sdk(const struct app *app);
