/* capability-policy.json, and the fuller form in which our own processes pass a policy around. */
#pragma once

#include "policy/policy.h"
#include "policy/util/codec.h"

/* Returns like manifest_parse(). */
struct policy *policy_parse(const struct text *source, struct diags *diags);
void policy_format(struct text *out, const struct policy *policy);

/* With operator grants and line numbers. Reading vets no path, so it is not for users' files. */
void codec_policy(struct codec *codec, const char *key, struct policy **policy);
