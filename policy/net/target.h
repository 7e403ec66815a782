/* The path and query of an HTTP request, brought to one form before any rule sees them. */
#pragma once

#include "policy/util/text.h"

enum target_form {
    /* Empty and dot segments are resolved, needless escapes decoded, the others in upper case. */
    TARGET_CANONICAL,
    /* The canonical form as read by an origin that takes %2F and \ for /. Origins resolve a .. that
     * shows only then in too many ways, so it is refused. This form is matched, never sent. */
    TARGET_DECODED,
    /* The same for one that also ignores ;parameters and a final slash. Origins differ on where a
     * parameter with %2F or \ in it ends, so that is refused. */
    TARGET_LENIENT,
    /* Berth's form for GitHub: segments keep their spelling, and none may hide a slash. */
    TARGET_GITHUB,
};

#define TARGET_UNCLEAR                                                                             \
    "the path has a bad escape, climbs past the root, or hides a .. or a slash that servers read " \
    "differently, so no rule can judge it"

/* Appends to `out`. Returns false for a target that does not start with /, has a bad escape or a
 * control character, or climbs past the root. */
bool target_normalise(struct text *out, const char *target, enum target_form form);

/* Appends with every %XX decoded. Returns false at a bad escape. */
bool percent_decode(struct text *out, const char *bytes, size_t length);

/* Appends the capability that a GitHub API request needs. Returns false if it has no route. */
bool github_route(struct text *out, const char *method, const char *normal_target);
