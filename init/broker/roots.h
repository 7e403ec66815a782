/* Whom the broker trusts to vouch for an origin, and how a chain is judged. */
#pragma once

#include <openssl/types.h>

#include "policy/net/host.h"

enum roots {
    ROOTS_SYSTEM,
    ROOTS_GITHUB, /* the system's, and BERTH_GITHUB_API_UPSTREAM_CA_PATH */
};

/* Opens the files now, while we may, and reads them on first use. Either path may be NULL. */
void roots_open(const char *system_path, const char *github_path);

/* Makes the handshake fail unless `roots` vouch for `host`. False if memory ran out. */
bool roots_require(SSL *ssl, enum roots roots, const struct host *host);

/* If the peer's chain was refused, adds why, as a sentence about "its certificate". */
bool roots_explain(struct text *out, const SSL *ssl);
