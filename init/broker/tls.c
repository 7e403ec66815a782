/* OpenSSL would make two system calls to read a record and one to write it. Here it works on
 * memory, and each read or write of ours is one system call for many records. */
#include "init/broker/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "init/broker/authority.h"

/* Forward secrecy and AEAD only. AES-128 is the quickest. */
#define TLS_1_2_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"
#define TLS_1_3_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

#define RECORD_MAX ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)

/* Roughly what OpenSSL keeps for a connection: keys, state and the peer's chain; and two records.
 */
#define STATE_SIZE   ((size_t)32 << 10)
#define BUFFERS_SIZE ((size_t)2 * SSL3_RT_MAX_PACKET_SIZE)

/* A peer that provokes alerts and reads none of them gets this far. */
#define UNSENT_MAX (2 * TLS_BATCH_MAX)

/* ALPN's lists: each name follows its length. */
#define ALPN_H2  "\2h2"
#define ALPN_ALL ALPN_H2 "\10http/1.1\10http/1.0"

struct tls {
    SSL *ssl;
    int fd;
    const char *protocols;
    bool is_established;
    bool is_trimmed; /* OpenSSL has no record buffers, until the next call. */

    const char *input; /* received, and not yet taken by OpenSSL */
    size_t input_length;
    struct text held; /* what `input` points into between calls */
    bool has_ended, has_told_end;
    int ending; /* what reads return once the input has ended */

    struct text unsent;
    size_t sealed; /* how much of the caller's data is in `unsent` */
    bool wants_write;

    int system_error; /* of the first failure; neither is set if the peer just closed */
    unsigned long library_error;
};

static struct {
    SSL_CTX *context;
    BIO_METHOD *transport;
    struct text output; /* empty between calls */
    struct text spare;  /* the last `unsent` to drain, since a fresh one costs page faults */
} shared;

static int fail_in_system(struct tls *tls, int error)
{
    if (!tls->system_error && !tls->library_error)
        tls->system_error = error;
    return -EPROTO;
}

/* A handshake reads no further than it must, so that what follows it wakes the caller. */
static int give_input(BIO *transport, char *bytes, size_t length, size_t *given)
{
    struct tls *tls = BIO_get_data(transport);

    BIO_clear_retry_flags(transport);
    if (tls->input_length) {
        *given = smaller(length, tls->input_length);
        memcpy(bytes, tls->input, *given);
        tls->input += *given;
        tls->input_length -= *given;
        return 1;
    }
    ssize_t n = tls->is_established ? -1 : recv(tls->fd, bytes, length, 0);
    if (n < 0 && (tls->is_established || errno == EAGAIN))
        BIO_set_retry_read(transport);
    else if (n < 0)
        fail_in_system(tls, errno);
    *given = n > 0 ? (size_t)n : 0;
    return n > 0;
}

static int take_output(BIO *transport, const char *bytes, size_t length, size_t *taken)
{
    (void)transport;
    text_add(&shared.output, bytes, length);
    *taken = length;
    return 1;
}

static long control(BIO *transport, int command, long number, void *pointer)
{
    (void)transport, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Drops what was sent, or everything if the socket has failed. */
static int send_some(struct tls *tls, struct text *bytes)
{
    ssize_t n = bytes->length ? send(tls->fd, bytes->data, bytes->length, MSG_NOSIGNAL) : 0;

    if (n < 0 && errno != EAGAIN) {
        text_cut(bytes, 0);
        return fail_in_system(tls, errno);
    }
    text_drop(bytes, n > 0 ? (size_t)n : 0);
    return bytes->length ? -EAGAIN : 0;
}

static void move_text(struct text *to, struct text *from)
{
    text_free(to);
    *to = *from;
    *from = (struct text){ 0 };
}

/* Sends what OpenSSL has just made, after anything that is left from before. */
static int transmit(struct tls *tls)
{
    int r = send_some(tls, &tls->unsent);

    if (r == 0)
        r = send_some(tls, &shared.output);
    if (r == -EAGAIN && !tls->unsent.data)
        move_text(&tls->unsent, &shared.spare);
    if (r == -EAGAIN)
        text_add(&tls->unsent, shared.output.data, shared.output.length);
    else if (tls->unsent.data)
        move_text(&shared.spare, &tls->unsent);
    text_cut(&shared.output, 0);
    return r;
}

/* The same, for a caller that waits until all is sent. */
static int flush(struct tls *tls)
{
    int r = transmit(tls);

    tls->wants_write = r == -EAGAIN;
    return r;
}

/* Why an OpenSSL call did not succeed: 0 if the peer gave notice that it closes. */
static int translate_error(struct tls *tls, int result)
{
    int reason = SSL_get_error(tls->ssl, result);

    if (reason == SSL_ERROR_WANT_READ)
        return -EAGAIN;
    if (!tls->system_error && !tls->library_error)
        tls->library_error = ERR_peek_error();
    return reason == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *length, const uint8_t *theirs,
                           unsigned their_length, void *unused)
{
    const struct tls *tls = BIO_get_data(SSL_get_rbio(ssl));
    int r = SSL_select_next_proto((uint8_t **)chosen, length, (const uint8_t *)tls->protocols,
                                  (unsigned)strlen(tls->protocols), theirs, their_length);

    (void)unused;
    return r == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool configure(SSL_CTX *context, BIO_METHOD *transport)
{
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    /* Not SSL_MODE_RELEASE_BUFFERS: musl would map and unmap them for every batch. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_cipher_list(context, TLS_1_2_CIPHERS) &&
           SSL_CTX_set_ciphersuites(context, TLS_1_3_CIPHERS) &&
           SSL_CTX_set_num_tickets(context, 0) && BIO_meth_set_read_ex(transport, give_input) &&
           BIO_meth_set_write_ex(transport, take_output) && BIO_meth_set_ctrl(transport, control);
}

static bool get_ready(void)
{
    if (shared.context)
        return true;
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    BIO_METHOD *transport = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "batches");
    if (context && transport && configure(context, transport)) {
        shared.context = context;
        shared.transport = transport;
        return true;
    }
    SSL_CTX_free(context);
    BIO_meth_free(transport);
    return false;
}

static struct tls *tls_new(int fd)
{
    SSL *ssl = get_ready() ? SSL_new(shared.context) : NULL;
    BIO *transport = ssl ? BIO_new(shared.transport) : NULL;

    if (!transport) {
        SSL_free(ssl);
        return NULL;
    }
    struct tls *tls = xalloc(sizeof(*tls));
    tls->ssl = ssl;
    tls->fd = fd;
    tls->protocols = &ALPN_ALL[strlen(ALPN_H2)];
    BIO_set_data(transport, tls);
    BIO_set_init(transport, true);
    SSL_set_bio(ssl, transport, transport);
    return tls;
}

struct tls *tls_as_server(int fd, const struct host *host, struct text *early)
{
    EVP_PKEY *key;
    X509 *certificate = authority_issue(host, &key);
    struct tls *tls = certificate ? tls_new(fd) : NULL;

    if (!tls || !SSL_use_cert_and_key(tls->ssl, certificate, key, NULL, true)) {
        tls_destroy(tls);
        return NULL;
    }
    SSL_set_accept_state(tls->ssl);
    SSL_set_options(tls->ssl, SSL_OP_CIPHER_SERVER_PREFERENCE);
    move_text(&tls->held, early);
    tls->input = tls->held.data;
    tls->input_length = tls->held.length;
    return tls;
}

struct tls *tls_as_client(int fd, const struct host *host, enum roots roots)
{
    struct tls *tls = tls_new(fd);

    /* SNI is for names only (RFC 6066). */
    if (!tls || !roots_require(tls->ssl, roots, host) ||
        (!host->is_address && !SSL_set_tlsext_host_name(tls->ssl, host->name))) {
        tls_destroy(tls);
        return NULL;
    }
    SSL_set_connect_state(tls->ssl);
    return tls;
}

void tls_destroy(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    text_free(&tls->held);
    text_free(&tls->unsent);
    free(tls);
}

void tls_offer_h2(struct tls *tls)
{
    tls->protocols = ALPN_ALL;
}

bool tls_chose_h2(const struct tls *tls)
{
    const uint8_t *name;
    unsigned length;

    SSL_get0_alpn_selected(tls->ssl, &name, &length);
    return length == strlen("h2") && memcmp(name, "h2", length) == 0;
}

int tls_handshake(struct tls *tls)
{
    SSL *ssl = tls->ssl;

    if (SSL_in_before(ssl) && !SSL_is_server(ssl) &&
        SSL_set_alpn_protos(ssl, (const uint8_t *)tls->protocols, (unsigned)strlen(tls->protocols)))
        return fail_in_system(tls, ENOMEM);
    ERR_clear_error();
    int result = SSL_do_handshake(ssl);
    bool has_failed = result != 1 && translate_error(tls, result) != -EAGAIN;
    int r = flush(tls);

    tls->is_established = result == 1;
    if (has_failed)
        return -EPROTO;
    return r == 0 && !tls->is_established ? -EAGAIN : r;
}

static void end_input(struct tls *tls, int ending)
{
    tls->has_ended = true;
    tls->ending = ending;
}

/* OpenSSL may hold most of a record already. With room left for that, no input is left over. */
static void receive(struct tls *tls, size_t room)
{
    static char batch[TLS_BATCH_MAX];
    size_t length = room > 2 * RECORD_MAX ? room - RECORD_MAX : room;
    ssize_t n = recv(tls->fd, batch, smaller(length, sizeof(batch)), 0);

    tls->input = batch;
    tls->input_length = n > 0 ? (size_t)n : 0;
    if (n == 0)
        end_input(tls, -ENODATA);
    else if (n < 0 && errno != EAGAIN)
        end_input(tls, fail_in_system(tls, errno));
}

/* The next connection will use the batch. */
static void hold_input(struct tls *tls)
{
    struct text rest = { 0 };

    if (tls->input_length)
        text_add(&rest, tls->input, tls->input_length);
    move_text(&tls->held, &rest);
    tls->input = tls->held.data;
}

ssize_t tls_read(struct tls *tls, void *bytes, size_t length)
{
    size_t total = 0, n;

    if (!tls->has_ended && !tls_has_buffered(tls))
        receive(tls, length);
    while (total < length && !tls->has_ended && tls_has_buffered(tls)) {
        tls->is_trimmed = false;
        ERR_clear_error();
        if (SSL_read_ex(tls->ssl, (char *)bytes + total, length - total, &n)) {
            total += n;
            continue;
        }
        int r = translate_error(tls, 0);
        if (r == -EAGAIN)
            break;
        end_input(tls, r);
    }
    hold_input(tls);
    if (shared.output.length && transmit(tls) == -EAGAIN && tls->unsent.length > UNSENT_MAX)
        end_input(tls, fail_in_system(tls, ENOBUFS));
    if (total)
        return (ssize_t)total;
    tls->has_told_end = tls->has_ended;
    return tls->has_ended ? tls->ending : -EAGAIN;
}

ssize_t tls_write(struct tls *tls, const void *bytes, size_t length)
{
    tls->is_trimmed = false;
    ERR_clear_error();
    if (!tls->sealed &&
        !SSL_write_ex(tls->ssl, bytes, smaller(length, TLS_BATCH_MAX), &tls->sealed)) {
        translate_error(tls, 0);
        transmit(tls);
        return -EPROTO;
    }
    int r = flush(tls);
    if (r < 0)
        return r;
    size_t sent = tls->sealed;
    tls->sealed = 0;
    return (ssize_t)sent;
}

int tls_close_notify(struct tls *tls)
{
    bool is_made = SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN || SSL_shutdown(tls->ssl) >= 0;
    int r = flush(tls);

    tls->is_trimmed = false;
    return is_made ? r : -EPROTO;
}

bool tls_wants_write(const struct tls *tls)
{
    return tls->wants_write;
}

bool tls_has_buffered(const struct tls *tls)
{
    if (tls->has_ended)
        return !tls->has_told_end;
    return tls->input_length || SSL_pending(tls->ssl) > 0;
}

size_t tls_memory(const struct tls *tls)
{
    return STATE_SIZE + (tls->is_trimmed ? 0 : BUFFERS_SIZE) + tls->held.capacity +
           tls->unsent.capacity;
}

void tls_trim(struct tls *tls)
{
    if (tls->is_established && !tls->is_trimmed)
        tls->is_trimmed = SSL_free_buffers(tls->ssl);
}

static const char *describe_failure(int reason)
{
    switch (reason) {
    case 0:
    case SSL_R_UNEXPECTED_EOF_WHILE_READING:
        return "it closed the connection during the TLS handshake";
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
    case SSL_R_HTTP_REQUEST:
        return "it does not speak TLS";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
        return "it speaks neither TLS 1.2 nor 1.3";
    case SSL_R_NO_SHARED_CIPHER:
        return "it offers no cipher with ECDHE and AES-GCM or ChaCha20";
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
        return "it refused the TLS handshake: it may lack ECDHE with AES-GCM or ChaCha20, or want "
               "a client certificate";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
        return "it wants a client certificate, which an inspected connection cannot carry";
    case SSL_R_NO_APPLICATION_PROTOCOL:
    case SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL:
        return "it offers no version of HTTP that the broker speaks there (ALPN)";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
        return "it does not trust the broker's certificate";
    default:
        return NULL;
    }
}

void tls_explain(struct text *out, const struct tls *tls)
{
    unsigned long error = tls->library_error;
    bool is_about_tls = !error || ERR_GET_LIB(error) == ERR_LIB_SSL;
    const char *ours = is_about_tls ? describe_failure(ERR_GET_REASON(error)) : NULL;
    const char *theirs = ERR_reason_error_string(error);

    if (roots_explain(out, tls->ssl))
        return;
    if (tls->system_error)
        text_printf(out, "TLS failed: %s", strerror(tls->system_error));
    else if (ours)
        text_puts(out, ours);
    else
        text_printf(out, "TLS failed: %s", theirs ? theirs : "OpenSSL gives no reason");
}
