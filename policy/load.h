/* From files to a policy. These return NULL, having said why, unless the result is valid. */
#pragma once

#include "policy/policy.h"

/* Either path may be NULL. Given both, the policy must agree with the manifest. `grants` are the
 * operator's --allow flags. With no file at all, the app is "app" and has those alone. */
struct policy *policy_load(const char *policy_path, const char *manifest_path,
                           const struct strings *grants, const struct site *site,
                           struct diags *diags);

/* NULL, or in what the two differ: the name, the set of capabilities, or the sandbox block. */
const char *policy_difference(const struct policy *a, const struct policy *b);
