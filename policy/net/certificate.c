#include "policy/net/certificate.h"

#include <mbedtls/oid.h>
#include <mbedtls/x509_crt.h>
#include <psa/crypto.h>
#include <sys/random.h>
#include <time.h>

#define AUTHORITY_NAME  "CN=Berth Local MITM CA"
#define NO_EXPIRY       "99991231235959" /* RFC 5280, 4.1.2.5 */
#define LEAF_LIFETIME   (30 * DAY)
#define COMMON_NAME_MAX 64
#define ENCODED_MAX     2048

int tls_random(void *unused, unsigned char *bytes, size_t length)
{
    (void)unused;
    return getrandom(bytes, length, 0) == (ssize_t)length ? 0 : PSA_ERROR_INSUFFICIENT_ENTROPY;
}

psa_status_t mbedtls_psa_external_get_random(mbedtls_psa_external_random_context_t *context,
                                             uint8_t *bytes, size_t length, size_t *filled)
{
    *filled = length;
    return tls_random(context, bytes, length);
}

bool certificate_make_key(mbedtls_pk_context *key)
{
    mbedtls_pk_free(key);
    return mbedtls_pk_setup(key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) == 0 &&
           mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), tls_random, NULL) ==
               0;
}

static void format_time(char out[16], time_t when)
{
    struct tm parts;

    strftime(out, 16, "%Y%m%d%H%M%S", gmtime_r(&when, &parts));
}

/* Strict verifiers want key identifiers and a key usage on both ends of the chain. */
static bool describe(mbedtls_x509write_cert *certificate, mbedtls_pk_context *subject_key,
                     mbedtls_pk_context *issuer_key, const char *subject)
{
    bool is_authority = subject_key == issuer_key;
    char from[16], until[16] = NO_EXPIRY;
    unsigned char serial[16] = { 0x40 }; /* positive, with no leading zero */

    format_time(from, time(NULL) - DAY);
    if (!is_authority)
        format_time(until, time(NULL) + LEAF_LIFETIME);
    mbedtls_x509write_crt_init(certificate);
    mbedtls_x509write_crt_set_md_alg(certificate, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(certificate, subject_key);
    mbedtls_x509write_crt_set_issuer_key(certificate, issuer_key);
    return tls_random(NULL, serial + 1, sizeof(serial) - 1) == 0 &&
           mbedtls_x509write_crt_set_subject_name(certificate, subject) == 0 &&
           mbedtls_x509write_crt_set_issuer_name(certificate, AUTHORITY_NAME) == 0 &&
           mbedtls_x509write_crt_set_serial_raw(certificate, serial, sizeof(serial)) == 0 &&
           mbedtls_x509write_crt_set_validity(certificate, from, until) == 0 &&
           mbedtls_x509write_crt_set_basic_constraints(certificate, is_authority,
                                                       is_authority ? 0 : -1) == 0 &&
           mbedtls_x509write_crt_set_key_usage(
               certificate, is_authority ? MBEDTLS_X509_KU_KEY_CERT_SIGN | MBEDTLS_X509_KU_CRL_SIGN
                                         : MBEDTLS_X509_KU_DIGITAL_SIGNATURE) == 0 &&
           mbedtls_x509write_crt_set_subject_key_identifier(certificate) == 0 &&
           mbedtls_x509write_crt_set_authority_key_identifier(certificate) == 0;
}

bool authority_create(char **key, char **certificate)
{
    mbedtls_x509write_cert description = { 0 };
    mbedtls_pk_context pair = { 0 };

    *key = xalloc(ENCODED_MAX);
    *certificate = xalloc(ENCODED_MAX);
    bool made = certificate_make_key(&pair) &&
                describe(&description, &pair, &pair, AUTHORITY_NAME) &&
                mbedtls_x509write_crt_pem(&description, (uint8_t *)*certificate, ENCODED_MAX,
                                          tls_random, NULL) == 0 &&
                mbedtls_pk_write_key_pem(&pair, (uint8_t *)*key, ENCODED_MAX) == 0;
    mbedtls_x509write_crt_free(&description);
    mbedtls_pk_free(&pair);
    return made;
}

bool certificate_sign(struct text *der, const struct host *host, mbedtls_pk_context *key,
                      mbedtls_pk_context *authority_key)
{
    AUTO_FREE char *subject =
        xformat("CN=%s", strlen(host->name) <= COMMON_NAME_MAX ? host->name : "inspected host");
    mbedtls_asn1_sequence usage = { .buf = { MBEDTLS_ASN1_OID,
                                             MBEDTLS_OID_SIZE(MBEDTLS_OID_SERVER_AUTH),
                                             (uint8_t *)MBEDTLS_OID_SERVER_AUTH } };
    mbedtls_x509_san_list names = { .node.type = MBEDTLS_X509_SAN_DNS_NAME };
    mbedtls_x509_buf *name = &names.node.san.unstructured_name;
    mbedtls_x509write_cert description;
    uint8_t encoded[ENCODED_MAX];
    int length = -1;

    *name = (mbedtls_x509_buf){ .len = strlen(host->name), .p = (uint8_t *)host->name };
    if (host->is_address) {
        names.node.type = MBEDTLS_X509_SAN_IP_ADDRESS;
        name->len = address_is_ipv4(&host->address) ? 4 : 16;
        name->p = (uint8_t *)host->address.bytes + 16 - name->len;
    }
    if (describe(&description, key, authority_key, subject) &&
        mbedtls_x509write_crt_set_ext_key_usage(&description, &usage) == 0 &&
        mbedtls_x509write_crt_set_subject_alternative_name(&description, &names) == 0)
        length =
            mbedtls_x509write_crt_der(&description, encoded, sizeof(encoded), tls_random, NULL);
    mbedtls_x509write_crt_free(&description);
    if (length > 0)
        text_add(der, encoded + sizeof(encoded) - length, (size_t)length);
    return length > 0;
}
