/* Keys and certificates for inspected hosts. No state is kept. The caller frees every result, and
 * NULL or false means that memory or random numbers ran out. */
#pragma once

#include <openssl/types.h>

#include "policy/net/host.h"

#define DAY ((time_t)24 * 3600)

/* A new certificate authority. Both results are PEM. */
bool authority_create(char **key, char **certificate);

EVP_PKEY *certificate_make_key(void);

/* For a server that is `host` and holds `key`. It is valid for 30 days. */
X509 *certificate_sign(const struct host *host, EVP_PKEY *key, EVP_PKEY *authority_key);
