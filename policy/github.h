/* GitHub's API: which capability a request needs. Each function appends to `out`. */
#pragma once

#include "policy/util/text.h"

/* Stands for a name that only GitHub knows. No target or pattern can hold this byte. */
#define GITHUB_ANY_NAME "\1"

/* Berth's form of a target, which is the one routed and sent: empty and dot segments are resolved,
 * and the others keep their spelling. Returns false if it is malformed or hides a .. or a \. */
bool github_normalise(struct text *out, const char *target);

/* GitHub's links give a repository, account or team by its number. This is the same target by name,
 * with GITHUB_ANY_NAME for each. Returns false, having added nothing, if it has no such number. */
bool github_by_name(struct text *out, const char *target);

/* The capability for a target in Berth's form. Returns false if there is no route. */
bool github_route(struct text *out, const char *method, const char *target);
