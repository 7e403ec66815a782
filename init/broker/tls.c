#include "init/broker/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/broker/authority.h"
#include "policy/util/file.h"

#define ROOTS_MAX (16 * FILE_SIZE_MAX)

struct tls {
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_x509_crt certificate;
    int fd;
    struct text early;
    size_t unfinished_write; /* mbedTLS must be offered the same length again. */
    int last_error;
};

static struct store {
    int fd;
    bool parsed;
    mbedtls_x509_crt chain;
} stores[2] = { { .fd = -1 }, { .fd = -1 } };

void tls_trust(const char *system_path, const char *github_path)
{
    const char *paths[] = { [ROOTS_SYSTEM] = system_path, [ROOTS_GITHUB] = github_path };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i])
            stores[i].fd = open(paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* A root that cannot be parsed is skipped. With none at all, every origin fails verification. */
static mbedtls_x509_crt *load_roots(enum roots roots)
{
    struct store *store = &stores[stores[roots].fd >= 0 ? roots : ROOTS_SYSTEM];

    for (struct store *source = stores; source <= store && !store->parsed; source++) {
        AUTO_TEXT struct text pem = { 0 };

        if (lseek(source->fd, 0, SEEK_SET) == 0 && fd_read_all(source->fd, ROOTS_MAX, &pem) == 0 &&
            pem.length)
            mbedtls_x509_crt_parse(&store->chain, (const uint8_t *)pem.data, pem.length + 1);
    }
    store->parsed = true;
    return &store->chain;
}

static int send_bytes(void *context, const unsigned char *bytes, size_t length)
{
    ssize_t n = send(((struct tls *)context)->fd, bytes, length, MSG_NOSIGNAL);

    return n >= 0            ? (int)n
           : errno == EAGAIN ? MBEDTLS_ERR_SSL_WANT_WRITE
                             : MBEDTLS_ERR_NET_SEND_FAILED;
}

static int receive_bytes(void *context, unsigned char *bytes, size_t length)
{
    struct tls *tls = context;

    if (tls->early.length) {
        length = smaller(length, tls->early.length);
        memcpy(bytes, tls->early.data, length);
        text_drop(&tls->early, length);
        return (int)length;
    }
    ssize_t n = recv(tls->fd, bytes, length, 0);
    return n >= 0            ? (int)n
           : errno == EAGAIN ? MBEDTLS_ERR_SSL_WANT_READ
                             : MBEDTLS_ERR_NET_RECV_FAILED;
}

static struct tls *tls_new(int fd, int endpoint)
{
    static const char *protocols[] = { "http/1.1", "http/1.0", NULL };
    struct tls *tls = xalloc(sizeof(*tls));

    tls->fd = fd;
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    mbedtls_x509_crt_init(&tls->certificate);
    mbedtls_ssl_conf_rng(&tls->config, tls_random, NULL);
    if (psa_crypto_init() == PSA_SUCCESS &&
        mbedtls_ssl_config_defaults(&tls->config, endpoint, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT) == 0 &&
        mbedtls_ssl_conf_alpn_protocols(&tls->config, protocols) == 0)
        return tls;
    tls_free(tls);
    return NULL;
}

static struct tls *tls_start(struct tls *tls, bool configured)
{
    if (configured && mbedtls_ssl_setup(&tls->ssl, &tls->config) == 0) {
        mbedtls_ssl_set_bio(&tls->ssl, tls, send_bytes, receive_bytes, NULL);
        return tls;
    }
    tls_free(tls);
    return NULL;
}

struct tls *tls_as_server(int fd, const struct host *host, struct text *early)
{
    struct tls *tls = tls_new(fd, MBEDTLS_SSL_IS_SERVER);

    if (!tls)
        return NULL;
    tls->early = *early;
    *early = (struct text){ 0 };
    mbedtls_pk_context *key = authority_issue(&tls->certificate, host);
    return tls_start(tls,
                     key && mbedtls_ssl_conf_own_cert(&tls->config, &tls->certificate, key) == 0);
}

struct tls *tls_as_client(int fd, const struct host *host, enum roots roots, bool without_pss)
{
    static const uint16_t older_signatures[] = {
        MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA256,       MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA384,
        MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA512,       MBEDTLS_TLS1_3_SIG_ECDSA_SECP256R1_SHA256,
        MBEDTLS_TLS1_3_SIG_ECDSA_SECP384R1_SHA384, MBEDTLS_TLS1_3_SIG_NONE,
    };
    struct tls *tls = tls_new(fd, MBEDTLS_SSL_IS_CLIENT);

    if (!tls)
        return NULL;
    if (without_pss) {
        mbedtls_ssl_conf_max_tls_version(&tls->config, MBEDTLS_SSL_VERSION_TLS1_2);
        mbedtls_ssl_conf_sig_algs(&tls->config, older_signatures);
    }
    mbedtls_ssl_conf_authmode(&tls->config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(&tls->config, load_roots(roots), NULL);
    return tls_start(tls, mbedtls_ssl_set_hostname(&tls->ssl, host->name) == 0);
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    mbedtls_ssl_free(&tls->ssl);
    mbedtls_ssl_config_free(&tls->config);
    mbedtls_x509_crt_free(&tls->certificate);
    text_free(&tls->early);
    free(tls);
}

static int outcome(struct tls *tls, int result)
{
    tls->last_error = result;
    if (result >= 0)
        return result;
    return result == MBEDTLS_ERR_SSL_WANT_READ || result == MBEDTLS_ERR_SSL_WANT_WRITE ? -EAGAIN
                                                                                       : -EPROTO;
}

int tls_handshake(struct tls *tls)
{
    return outcome(tls, mbedtls_ssl_handshake(&tls->ssl));
}

ssize_t tls_read(struct tls *tls, void *bytes, size_t length)
{
    int result = mbedtls_ssl_read(&tls->ssl, bytes, length);

    if (result == 0 || result == MBEDTLS_ERR_SSL_CONN_EOF)
        return -ENODATA;
    return result == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY ? 0 : outcome(tls, result);
}

ssize_t tls_write(struct tls *tls, const void *bytes, size_t length)
{
    if (tls->unfinished_write)
        length = tls->unfinished_write;
    int result = outcome(tls, mbedtls_ssl_write(&tls->ssl, bytes, length));
    tls->unfinished_write = result == -EAGAIN ? length : 0;
    return result;
}

int tls_close_notify(struct tls *tls)
{
    return outcome(tls, mbedtls_ssl_close_notify(&tls->ssl));
}

bool tls_may_have_refused_pss(const struct tls *tls)
{
    return tls->last_error == MBEDTLS_ERR_SSL_ILLEGAL_PARAMETER &&
           mbedtls_ssl_get_version_number(&tls->ssl) == MBEDTLS_SSL_VERSION_TLS1_2;
}

bool tls_wants_write(const struct tls *tls)
{
    return tls->last_error == MBEDTLS_ERR_SSL_WANT_WRITE;
}

bool tls_has_buffered(const struct tls *tls)
{
    return tls->early.length || mbedtls_ssl_check_pending(&tls->ssl);
}

void tls_explain(struct text *out, const struct tls *tls)
{
    static const struct {
        uint32_t flags;
        const char *fault;
    } faults[] = {
        { MBEDTLS_X509_BADCERT_NOT_TRUSTED,
          "is not signed by a trusted root (SSL_CERT_FILE names the roots)" },
        { MBEDTLS_X509_BADCERT_CN_MISMATCH, "is for another host name" },
        { MBEDTLS_X509_BADCERT_EXPIRED, "has expired" },
        { MBEDTLS_X509_BADCERT_FUTURE, "is not valid yet" },
        { UINT32_MAX, "has a key, a hash or a usage that is not acceptable" },
    };
    uint32_t flags = mbedtls_ssl_get_verify_result(&tls->ssl);
    const char *lead = "its certificate";

    if (flags == 0 || flags == UINT32_MAX) {
        text_printf(out, "the TLS handshake failed (mbedTLS error -0x%04x)",
                    (unsigned)-tls->last_error);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (flags & faults[i].flags) {
            text_printf(out, "%s %s", lead, faults[i].fault);
            flags &= ~faults[i].flags;
            lead = ", and";
        }
    }
}
