/* Berth's route table for GitHub's API: which capability a request needs. */
#pragma once

#include "policy/util/text.h"

/* `target` is in TARGET_GITHUB form. Appends the capability, or returns false if there is no route.
 */
bool github_route(struct text *out, const char *method, const char *target);
