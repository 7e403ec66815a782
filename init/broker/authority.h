/* Issues and caches the certificates that the broker shows to apps. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "policy/net/certificate.h"

/* Copies the PEM, which may be NULL. Nothing is parsed until the first certificate is needed. */
void authority_adopt(const char *key);

/* Parses a current certificate into `out`, and lends its key for good; NULL on failure. */
mbedtls_pk_context *authority_issue(mbedtls_x509_crt *out, const struct host *host);
