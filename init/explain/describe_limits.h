/* What --describe says of memory, CPU and processes. */
#pragma once

#include "init/confine/boundary.h"
#include "policy/util/json.h"

/* A sentence for each limit that something holds. */
void describe_limits(struct text *out, const struct boundary *boundary);

/* A phrase for what is declared and not held, if anything is. */
void describe_limit_gaps(struct strings *gaps, const struct boundary *boundary);

void describe_limits_as_json(struct json *json, const struct boundary *boundary);
