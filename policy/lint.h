/* Traps: policies whose lines are each valid but do not, together, do what they seem to. */
#pragma once

#include "policy/policy.h"

struct lint {
    const struct policy *policy;
    struct diags *diags;
    enum network_class network;
    uint64_t glob_steps;
};

void policy_lint(const struct policy *policy, const struct site *site, struct diags *diags);

/* For the kinds. Each reports at the capability's own line. */
void lint_report(const struct lint *lint, const struct capability *capability, bool is_error,
                 const char *format, ...) PRINTF(4, 5);

/* The list at `key` lacks what the capability declares. Only a policy file can bring this about. */
void lint_left_out(const struct lint *lint, const struct capability *capability, const char *key);
