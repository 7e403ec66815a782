/* Unix sockets for a contained command, on a kernel that cannot judge them by path.
 *
 * The command never holds one that could still be connected. socket() gives it the end of a pair
 * whose other end is gone. At bind() or connect(), a socket that we have made listen, or have
 * connected, takes that one's place. So a call that we leave to the kernel reaches nothing, and it
 * does not matter if the command changes an address after we have read it.
 *
 * We connect only to a socket that we bound, or to one that a grant names exactly. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "init/confine/boundary.h"
#include "init/confine/landlock.h"

struct own_sockets {
    const struct boundary *boundary;
    struct ruleset ruleset; /* the command's, which judges where it may bind */
    struct strings bound;   /* a key for each of the latest */
};

struct unix_call {
    pid_t thread;
    int type; /* with SOCK_NONBLOCK, if it is to have that */
    struct sockaddr_un address;
    socklen_t length;
};

/* Each returns a descriptor for the caller to hand over and close, or a negative errno. */
int own_sockets_blank(int type);
int own_sockets_bind(struct own_sockets *sockets, const struct unix_call *call);
int own_sockets_connect(const struct own_sockets *sockets, const struct unix_call *call);
