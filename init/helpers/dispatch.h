/* From the name after HELPER_FLAG to the helper. */
#pragma once

#include <stdnoreturn.h>

noreturn void helper_main(const char *name);
