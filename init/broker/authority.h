/* Issues and caches the certificates that the broker shows to apps. */
#pragma once

#include <openssl/types.h>

#include "policy/net/host.h"

/* Copies the PEM, which may be NULL. Nothing is parsed until the first certificate is needed. */
void authority_adopt(const char *key);

/* Lends a current certificate for `host`, and its key, until the next call. NULL on failure. */
X509 *authority_issue(const struct host *host, EVP_PKEY **key);
