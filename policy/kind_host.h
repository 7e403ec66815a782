/* The kinds of capability that the broker judges. */
#pragma once

#include "policy/policy.h"

extern const struct kind kind_host, kind_navigate, kind_private, kind_github, kind_github_other;
