#include "policy/net/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define AUTHORITY_NAME  "Berth Local MITM CA"
#define NO_EXPIRY       "99991231235959Z" /* RFC 5280, 4.1.2.5 */
#define LEAF_LIFETIME   (30 * DAY)
#define COMMON_NAME_MAX 64
#define SERIAL_BITS     127

EVP_PKEY *certificate_make_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

static bool set_name(X509_NAME *name, const char *common_name)
{
    return X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
                                      (const uint8_t *)common_name, -1, -1, 0);
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool done = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));

    BN_free(serial);
    return done;
}

/* `value` is written as in OpenSSL's configuration files. */
static bool extend(X509 *certificate, int kind, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, NULL, kind, value);
    bool done = extension && X509_add_ext(certificate, extension, -1);

    X509_EXTENSION_free(extension);
    return done;
}

/* The hash of the public key, as in RFC 5280, 4.2.1.2. */
static ASN1_OCTET_STRING *key_identifier(EVP_PKEY *key)
{
    ASN1_OCTET_STRING *identifier = ASN1_OCTET_STRING_new();
    uint8_t *point = NULL, hash[SHA_DIGEST_LENGTH];
    size_t length = EVP_PKEY_get1_encoded_public_key(key, &point);
    bool done = identifier && length && EVP_Digest(point, length, hash, NULL, EVP_sha1(), NULL) &&
                ASN1_OCTET_STRING_set(identifier, hash, sizeof(hash));

    OPENSSL_free(point);
    if (done)
        return identifier;
    ASN1_OCTET_STRING_free(identifier);
    return NULL;
}

/* Strict verifiers want these, and a key usage, on both ends of the chain. */
static bool identify_keys(X509 *certificate, EVP_PKEY *key, EVP_PKEY *issuer_key)
{
    ASN1_OCTET_STRING *subject = key_identifier(key);
    AUTHORITY_KEYID issuer = { .keyid = key_identifier(issuer_key) };
    bool done = subject && issuer.keyid &&
                X509_add1_ext_i2d(certificate, NID_subject_key_identifier, subject, 0, 0) == 1 &&
                X509_add1_ext_i2d(certificate, NID_authority_key_identifier, &issuer, 0, 0) == 1;

    ASN1_OCTET_STRING_free(subject);
    ASN1_OCTET_STRING_free(issuer.keyid);
    return done;
}

static bool describe(X509 *certificate, const char *subject, EVP_PKEY *key, EVP_PKEY *issuer_key)
{
    return X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
           set_name(X509_get_subject_name(certificate), subject) &&
           set_name(X509_get_issuer_name(certificate), AUTHORITY_NAME) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY) &&
           X509_set_pubkey(certificate, key) && identify_keys(certificate, key, issuer_key);
}

static char *copy_pem(BIO *memory)
{
    char *data;
    long length = BIO_get_mem_data(memory, &data);

    return xstrndup(data, (size_t)length);
}

bool authority_create(char **key, char **certificate)
{
    EVP_PKEY *pair = certificate_make_key();
    X509 *root = X509_new();
    BIO *key_pem = BIO_new(BIO_s_mem()), *root_pem = BIO_new(BIO_s_mem());
    bool made = pair && root && key_pem && root_pem && describe(root, AUTHORITY_NAME, pair, pair) &&
                ASN1_TIME_set_string_X509(X509_getm_notAfter(root), NO_EXPIRY) &&
                extend(root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                extend(root, NID_key_usage, "critical,keyCertSign,cRLSign") &&
                X509_sign(root, pair, EVP_sha256()) > 0 && PEM_write_bio_X509(root_pem, root) &&
                PEM_write_bio_PrivateKey(key_pem, pair, NULL, NULL, 0, NULL, NULL);

    if (made) {
        *key = copy_pem(key_pem);
        *certificate = copy_pem(root_pem);
    }
    BIO_free(root_pem);
    BIO_free(key_pem);
    X509_free(root);
    EVP_PKEY_free(pair);
    return made;
}

X509 *certificate_sign(const struct host *host, EVP_PKEY *key, EVP_PKEY *authority_key)
{
    const char *subject = strlen(host->name) <= COMMON_NAME_MAX ? host->name : "inspected host";
    /* A parsed host has no comma, which would start a second name. */
    AUTO_FREE char *name = xformat("%s:%s", host->is_address ? "IP" : "DNS", host->name);
    X509 *leaf = X509_new();

    if (leaf && describe(leaf, subject, key, authority_key) &&
        X509_gmtime_adj(X509_getm_notAfter(leaf), LEAF_LIFETIME) &&
        extend(leaf, NID_basic_constraints, "CA:FALSE") &&
        extend(leaf, NID_key_usage, "critical,digitalSignature") &&
        extend(leaf, NID_ext_key_usage, "serverAuth") && extend(leaf, NID_subject_alt_name, name) &&
        X509_sign(leaf, authority_key, EVP_sha256()) > 0)
        return leaf;
    X509_free(leaf);
    return NULL;
}
