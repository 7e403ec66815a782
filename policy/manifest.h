/* berth.yml. */
#pragma once

#include "policy/policy.h"

/* Validates and compiles. The policy is returned even with errors, so that policy_lint() can add
 * to them; it must not be used for anything else then. NULL if the text is no manifest at all. */
struct policy *manifest_parse(const struct text *source, const struct site *site,
                              struct diags *diags);
