/* The kinds of capability that name a TCP port. */
#pragma once

#include "policy/policy.h"

extern const struct kind kind_connect, kind_bind, kind_localhost;
