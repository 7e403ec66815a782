/* What the `request` rules say. A request is sent as it was written, and origins differ in how they
 * read a path, so every reading is judged and the strictest verdict holds. */
#pragma once

#include "policy/decide.h"

/* A target that cannot be read is denied, by no rule. */
struct verdict decide_request(const struct policy *policy, const char *method,
                              const struct host *host, const char *target);
