/* Questions about sockets that the kernel answers over netlink, to a process with no privileges. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Call before the seccomp filter. Returns false if this kernel cannot be asked. */
bool sock_diag_open(void);

/* Whether the kernel reports this TCP listener, as it does not without the tcp_diag module. */
bool sock_diag_sees_listener(int fd);

struct tcp_listener {
    uid_t owner;
    unsigned device; /* to which it is bound, or 0 */
};

/* Whom a connection over loopback would reach. Returns 1, 0 for nobody, or a negative errno. */
int sock_diag_find_listener(const struct sockaddr_in *address, struct tcp_listener *out);

/* Whether this Unix socket's peer is known to have gone. */
bool sock_diag_is_shut(ino_t inode);

/* Who owns the other end of this loopback TCP connection. False if it has gone. */
bool sock_diag_peer_owner(int fd, uid_t *out);

/* How many of the bytes sent on this Unix socket its peer has yet to read. */
bool sock_diag_unread(int fd, size_t *out);
