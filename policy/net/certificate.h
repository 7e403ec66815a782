/* Keys and certificates for inspected hosts. No state is kept, and false means failure. */
#pragma once

#include <mbedtls/pk.h>

#include "policy/net/host.h"

#define DAY ((time_t)24 * 3600)

/* A new certificate authority. Both results are PEM, for the caller to free. */
bool authority_create(char **key, char **certificate);

bool certificate_make_key(mbedtls_pk_context *key);
bool certificate_sign(struct text *der, const struct host *host, mbedtls_pk_context *key,
                      mbedtls_pk_context *authority_key);
int tls_random(void *unused, unsigned char *bytes, size_t length);
