/* The kinds of capability that allow system calls. */
#pragma once

#include "policy/policy.h"

extern const struct kind kind_debug, kind_ipc;
