/* The kinds of capability that name a path. */
#pragma once

#include "policy/policy.h"

extern const struct kind kind_read, kind_write;
