/* TLS on a non-blocking socket, towards the app or towards an origin. */
#pragma once

#include <sys/types.h>

#include "policy/net/host.h"

struct tls;

enum roots {
    ROOTS_SYSTEM,
    ROOTS_GITHUB, /* the system's, and BERTH_GITHUB_API_UPSTREAM_CA_PATH */
};

/* Opens the files now, while we may, and reads them on first use. Either path may be NULL. */
void tls_trust(const char *system_path, const char *github_path);

/* NULL on failure. The caller keeps the socket. `early`, bytes already read, is taken over. */
struct tls *tls_as_server(int fd, const struct host *host, struct text *early);
struct tls *tls_as_client(int fd, const struct host *host, enum roots roots, bool without_pss);
void tls_free(struct tls *tls);

/* These return -EAGAIN, or -EPROTO for which tls_explain() has the cause. */
int tls_handshake(struct tls *tls);
ssize_t tls_read(struct tls *tls, void *bytes, size_t length); /* -ENODATA: closed with no notice */
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length);
int tls_close_notify(struct tls *tls);

/* mbedTLS 3.6.6 must offer RSA-PSS signatures for TLS 1.3, and then refuses them from a server that
 * speaks only 1.2. Such a server is reached by a second connection `without_pss`. */
bool tls_may_have_refused_pss(const struct tls *tls);

bool tls_wants_write(const struct tls *tls);
bool tls_has_buffered(const struct tls *tls); /* input that the socket will not announce */
void tls_explain(struct text *out, const struct tls *tls);
