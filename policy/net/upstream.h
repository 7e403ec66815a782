/* The operator's own proxy, through which the broker dials. */
#pragma once

#include "policy/net/host.h"

struct upstream {
    struct host host;
    char *credentials; /* in Base64, or NULL */
};

/* Returns NULL, or what is wrong with the URL, without quoting it. */
const char *upstream_parse(struct upstream *out, const char *url);
void upstream_free(struct upstream *upstream);

/* Whether a NO_PROXY list, which may be NULL, exempts the host. */
bool upstream_is_bypassed(const char *list, const struct host *host);
