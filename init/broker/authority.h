/* The certificate authority for inspected hosts. It is made at boot and its key stays in memory. */
#pragma once

#include <mbedtls/pk.h>
#include <mbedtls/x509_crt.h>

#include "policy/net/host.h"

/* In init. Both results are PEM, for the caller to free. */
bool authority_create(char **key, char **certificate);

/* In the broker. Nothing is parsed until the first certificate is needed. */
void authority_adopt(const char *key);

/* Parses a current certificate for `host` into `out`, and returns its key; NULL on failure. */
mbedtls_pk_context *authority_issue(mbedtls_x509_crt *out, const struct host *host);

int tls_random(void *unused, unsigned char *bytes, size_t length);
