/* TLS on a non-blocking socket, towards the app or towards an origin. OpenSSL is first touched
 * when a connection needs it. */
#pragma once

#include <sys/types.h>

#include "init/broker/roots.h"

/* The most that one read or write moves. Bulk data costs least in pieces of this size. */
#define TLS_BATCH_MAX ((size_t)128 << 10)

struct tls;

/* NULL on failure. The caller keeps the socket. `early`, bytes already read, is taken over. */
struct tls *tls_as_server(int fd, const struct host *host, struct text *early);
struct tls *tls_as_client(int fd, const struct host *host, enum roots roots);
void tls_destroy(struct tls *tls); /* NULL is fine. OpenSSL has taken the name tls_free. */

/* ALPN has HTTP/1.1, and HTTP/2 ahead of it if that is offered before the handshake. */
void tls_offer_h2(struct tls *tls);
bool tls_chose_h2(const struct tls *tls);

/* These return -EAGAIN, or -EPROTO for which tls_explain() has the cause. After -EAGAIN, the next
 * write must start with the same bytes, though they may have moved and more may follow them. */
int tls_handshake(struct tls *tls);
ssize_t tls_read(struct tls *tls, void *bytes, size_t length); /* -ENODATA: closed with no notice */
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length);
int tls_close_notify(struct tls *tls);

bool tls_wants_write(const struct tls *tls);
bool tls_has_buffered(
    const struct tls *tls); /* input, or its end, that the socket won't announce */

/* An estimate of the bytes that it holds now. Trimming gives back the buffers that are empty. */
size_t tls_memory(const struct tls *tls);
void tls_trim(struct tls *tls);

/* Adds a sentence in which "it" is the peer. */
void tls_explain(struct text *out, const struct tls *tls);
