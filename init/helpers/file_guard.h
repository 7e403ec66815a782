/* The process that makes an app's file calls where Landlock cannot allow them: see
 * init/fileguard/calls.h. It has to read the app's memory, so for Yama it is the app's parent and
 * adopts its orphans, and for Landlock the app's domain lies within its own. */
#pragma once

#include <stdnoreturn.h>

noreturn void file_guard_run(void);
