/* The path and query of an HTTP request, brought to one form before any rule sees them. */
#pragma once

#include "policy/net/host.h"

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

/* Appends to `out`. Returns false for a target that does not start with /, has a bad escape or a
 * control character, or climbs past the root. */
bool target_normalise(struct text *out, const char *target, enum target_form form);

/* Splits "http[s]://host[:port][/path]". Returns NULL, or what is wrong with the host. */
const char *url_parse(const char *url, struct host *host, bool *secure, struct text *target);

/* Appends with every %XX decoded. Returns false at a bad escape. */
bool percent_decode(struct text *out, const char *bytes, size_t length);
