/* Secrets files: Berth's `export NAME='value'` and plain `NAME=value`. Parsed, never executed. */
#pragma once

#include "policy/util/diag.h"

/* Adds "NAME=value" entries to `out`. A diagnostic gives the line and never any of its text. */
void secrets_parse(const struct text *source, struct strings *out, struct diags *diags);
