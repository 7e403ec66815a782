/* capability-policy.json, and the fuller form in which our own processes pass a policy around. */
#pragma once

#include "policy/policy.h"

/* Returns like manifest_parse(). */
struct policy *policy_parse(const struct text *source, struct diags *diags);
void policy_format(struct text *out, const struct policy *policy);

/* With operator grants and line numbers. Importing vets no path, so it is not for users' files. */
void policy_export(struct json *json, const char *key, const struct policy *policy);
struct policy *policy_import(const struct node *node); /* NULL if malformed */
