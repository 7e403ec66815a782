/* The table of capability kinds. A new one is a row there, and a file that defines it. */
#pragma once

#include "policy/policy.h"

/* Returns false if `text` breaks the grammar. Otherwise the caller frees `out`, which has a kind
 * even if its prefix is unknown. Says nothing of the scope: see capability_check(). */
bool capability_parse(struct capability *out, const char *text);

/* Reports an illegal scope as an error, and a useless or misspelt capability as a warning. */
void capability_check(const struct capability *capability, const struct node *place,
                      struct diags *diags);

/* Records the string at `place`, or reports that it is none. The result goes stale at the next. */
struct capability *policy_declare(struct policy *policy, const struct node *place,
                                  struct diags *diags);
