/* The path and query of an HTTP request, as the different kinds of server read them. */
#pragma once

#include "policy/net/host.h"

/* A server may have any mix of these. With none, each byte is only given one spelling: needless
 * escapes are decoded, and the others are in upper case. */
enum target_habit {
    TARGET_MERGES = 1 << 0,    /* takes // for / */
    TARGET_RESOLVES = 1 << 1,  /* resolves . and .. */
    TARGET_DECODES = 1 << 2,   /* decodes before it splits, so %2F and %5C are slashes */
    TARGET_BACKSLASH = 1 << 3, /* takes \ for / */
    TARGET_TRIMS = 1 << 4,     /* ignores ;parameters and a final slash */
    TARGET_HAS_HOST = 1 << 5,  /* takes //a/b for the path /b of the host a */
};

#define TARGET_CANONICAL  (TARGET_MERGES | TARGET_RESOLVES)
#define TARGET_ALL_HABITS ((1u << 6) - 1)

/* Appends the reading to `out`. Returns false for a target that does not start with /, has a bad
 * escape or a control character, or climbs past the root; or if servers with these habits would
 * still differ, as they do on where a parameter with %2F in it ends. */
bool target_normalise(struct text *out, const char *target, unsigned habits);

/* Whether the habits above account for every reading. They do not if the segment that a .. removes
 * depends on the order in which a server applies them. */
bool target_is_clear(const char *target);

/* Splits "http[s]://host[:port][/path]". Returns NULL, or what is wrong with the host. */
const char *url_parse(const char *url, struct host *host, bool *secure, struct text *target);

/* Appends with every %XX decoded. Returns false at a bad escape. */
bool percent_decode(struct text *out, const char *bytes, size_t length);

/* Appends with all but letters, digits, -._~ and the bytes of `kept` as %XX. */
void percent_encode(struct text *out, const char *bytes, size_t length, const char *kept);
