#include "init/broker/roots.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "policy/util/file.h"

#define ROOTS_MAX (16 * FILE_SIZE_MAX)

static struct source {
    int fd;
    X509_STORE *store;
} sources[] = { [ROOTS_SYSTEM] = { .fd = -1 }, [ROOTS_GITHUB] = { .fd = -1 } };

static void open_source(struct source *source, const char *path)
{
    if (path && source->fd < 0)
        source->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

void roots_open(const char *system_path, const char *github_path)
{
    open_source(&sources[ROOTS_SYSTEM], system_path);
    open_source(&sources[ROOTS_GITHUB], github_path);
}

/* A root that cannot be parsed is skipped. With none at all, every origin is refused. */
static void add_roots(X509_STORE *store, int fd)
{
    AUTO_TEXT struct text file = { 0 };

    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, ROOTS_MAX, &file) < 0)
        return;
    BIO *pem = BIO_new_mem_buf(text_string(&file), (int)file.length);
    for (int left = (int)file.length, before = 0; pem && left != before; left = BIO_pending(pem)) {
        X509 *root = PEM_read_bio_X509_AUX(pem, NULL, NULL, NULL);

        if (root)
            X509_STORE_add_cert(store, root);
        X509_free(root);
        before = left;
    }
    BIO_free(pem);
    ERR_clear_error();
}

static X509_STORE *load_store(enum roots roots)
{
    struct source *system = &sources[ROOTS_SYSTEM];
    struct source *source = sources[roots].fd >= 0 ? &sources[roots] : system;

    if (source->store)
        return source->store;
    source->store = X509_STORE_new();
    if (source->store)
        add_roots(source->store, system->fd);
    if (source->store && source != system)
        add_roots(source->store, source->fd);
    return source->store;
}

static bool require_name(X509_VERIFY_PARAM *rules, const char *name)
{
    const char *parent = name + strcspn(name, ".");

    X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                               X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!X509_VERIFY_PARAM_set1_host(rules, name, 0))
        return false;

    /* Clients let a wildcard stand for a label with "_" in it. OpenSSL must be told. */
    if (!memchr(name, '_', (size_t)(parent - name)) || !*parent || !strchr(parent + 1, '.'))
        return true;
    AUTO_FREE char *wildcard = xformat("*%s", parent);
    return X509_VERIFY_PARAM_add1_host(rules, wildcard, 0);
}

bool roots_require(SSL *ssl, enum roots roots, const struct host *host)
{
    X509_VERIFY_PARAM *rules = SSL_get0_param(ssl);
    X509_STORE *store = load_store(roots);

    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    /* Whatever the file lists is trusted, even an intermediate. */
    return store && SSL_set1_verify_cert_store(ssl, store) &&
           X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN) &&
           (host->is_address ? X509_VERIFY_PARAM_set1_ip_asc(rules, host->name)
                             : require_name(rules, host->name));
}

static const char *describe_fault(long fault)
{
    switch (fault) {
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        return "is not signed by a trusted root (SSL_CERT_FILE names the roots)";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return "is for another host name (only subjectAltName counts)";
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return "has expired, or one of its issuers' has";
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "is not valid yet, or one of its issuers' is not";
    case X509_V_ERR_PERMITTED_VIOLATION:
    case X509_V_ERR_EXCLUDED_VIOLATION:
        return "has a name that its issuer may not vouch for";
    case X509_V_ERR_INVALID_PURPOSE:
        return "is not meant for a TLS server, or one of its issuers' is not";
    case X509_V_ERR_INVALID_CA:
    case X509_V_ERR_KEYUSAGE_NO_CERTSIGN:
        return "has an issuer that may not sign certificates";
    default:
        return NULL;
    }
}

bool roots_explain(struct text *out, const SSL *ssl)
{
    long fault = SSL_get_verify_result(ssl);
    const char *words = describe_fault(fault);

    if (fault == X509_V_OK)
        return false;
    if (words)
        text_printf(out, "its certificate %s", words);
    else
        text_printf(out, "its certificate is refused: %s", X509_verify_cert_error_string(fault));
    return true;
}
