/* Capabilities into path and port lists, with the values that Berth's Python SDK 0.2.1 gives. */
#pragma once

#include "policy/policy.h"

void policy_compile(struct policy *policy, const struct site *site);

/* Adds the operator's --allow grants, whose paths may lie anywhere, to a compiled policy. */
void policy_allow(struct policy *policy, const struct strings *grants, const struct site *site,
                  struct diags *diags);

/* The lists, as in the line that Berth prints when it has written a policy. The caller frees it. */
char *policy_summary(const struct policy *policy);
