/* Sockets. Functions return a descriptor, a count or 0, or else a negative
 * errno. Every descriptor is close-on-exec. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include "policy/net/address.h"
#include "policy/util/text.h"

#define LOOPBACK_INDEX 1    /* of the device */
#define LISTEN_BACKLOG 4096 /* musl's SOMAXCONN is 128. */

/* A `path` that starts with @ is in the abstract namespace. `type` may have SOCK_NONBLOCK. */
int unix_connect(const char *path, int type);
int unix_listen(const char *path, int type); /* non-blocking */
int unix_peer(int fd, struct ucred *out);

/* Non-blocking. `device` may be NULL. Port 0 picks a free one, and `port` is set to it. */
int tcp_listen(const struct address *address, uint16_t *port, const char *device);
int socket_option(int fd, int level, int name, int value);

/* Loopback has no congestion, and pacing it as BBR does doubles the cost of a byte. */
void socket_tune_for_loopback(int fd);

bool ipv4_is_local(struct in_addr address); /* 127.0.0.0/8, or 0.0.0.0 */
bool ipv4_is_own(struct in_addr address);   /* of one of our devices */

bool socket_local_address(int fd, struct address *address, uint16_t *port);

/* One message, with a descriptor unless that is -1. `passed` may be NULL to take none. */
int message_send(int fd, const void *bytes, size_t length, int passed);
ssize_t message_receive(int fd, void *bytes, size_t length, int *passed);
