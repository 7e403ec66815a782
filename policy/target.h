/* The path and query of an HTTP request, brought to one form before any rule sees them. */
#pragma once

#include "policy/text.h"

enum target_form {
    /* Empty and dot segments are resolved, needless escapes decoded, the others in upper case. */
    TARGET_CANONICAL,
    /* The same, as read by an origin that takes %2F and \ for / and ignores ;parameters and a
     * final slash. It is only matched, never sent. */
    TARGET_LENIENT,
    /* Berth's form for GitHub: segments keep their spelling, and none may hide a slash. */
    TARGET_GITHUB,
};

/* Appends to `out`. Returns false for a target that does not start with /, has a bad escape or a
 * control character, or climbs past the root. */
bool target_normalise(struct text *out, const char *target, enum target_form form);

/* Appends with every %XX decoded. Returns false at a bad escape. */
bool percent_decode(struct text *out, const char *bytes, size_t length);

/* Appends the capability that a GitHub API request needs. Returns false if it has no route. */
bool github_route(struct text *out, const char *method, const char *normal_target);
