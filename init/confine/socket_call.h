/* The thread that made a trapped socket call, seen through /proc with its own rights. All that is
 * read here is a hint: the app can change it at any moment. Failure is a negative errno.
 *
 * What the guard knows of a socket is kept in the socket's inode, so it goes when the socket does:
 * the mark as its mode, and the address that the app asked for as its time. */
#pragma once

#include <netinet/in.h>

#include "init/os/identity.h"
#include "init/os/notify.h"

enum mark {
    MARK_NONE = 0600,
    MARK_FRESH,      /* TCP, neither connected nor listening */
    MARK_REDIRECTED, /* TCP, connected to the broker in place of the address */
    MARK_DNS,        /* stands in for UDP, and leads to the broker */
    MARK_MUTE,       /* stands in for UDP, and leads nowhere */
    MARK_MUTE_UNBINDABLE,
};

struct socket_call {
    int listener;
    const struct seccomp_notif *call;
    const struct identity *identity;
    int memory; /* -1 until it is needed */

    /* Set by socket_call_find_socket(). */
    enum mark mark;
    ino_t inode;
    struct sockaddr_in address;
};

#define AUTO_SOCKET_CALL CLEANUP(socket_call_close)

void socket_call_close(struct socket_call *caller);

/* Looks at the descriptor in the call's first argument. It need not be a socket, or open. */
int socket_call_find_socket(struct socket_call *caller);
int socket_call_flags(const struct socket_call *caller); /* of that descriptor, with O_CLOEXEC */

/* The highest number in the range that is open in the caller, or that is not; or -ENOENT. */
int socket_call_find_fd(const struct socket_call *caller, int highest, int lowest, bool is_open);

int socket_call_read(struct socket_call *caller, uint64_t at, void *out, size_t size);
int socket_call_write(struct socket_call *caller, uint64_t at, const void *bytes, size_t size);

/* As getpeername() would: `at` is the address's place, and `length_at` that of its length. */
int socket_call_put_address(struct socket_call *caller, uint64_t at, uint64_t length_at,
                            const struct sockaddr_in *address);

/* Marks the caller's socket, by way of `fd` if we have a copy, and else -1. `address` may be NULL.
 */
int socket_call_mark(const struct socket_call *caller, int fd, enum mark mark,
                     const struct sockaddr_in *address);

/* Marks a new socket of ours, and makes the app its owner, by which the broker knows it. */
int socket_call_adopt(const struct socket_call *caller, int fd, enum mark mark);

/* NULL, or why callers cannot be seen on this system. */
const char *socket_call_fault(void);
