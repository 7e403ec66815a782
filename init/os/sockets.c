#include "init/os/sockets.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

static int unix_socket(const char *path, int type,
                       int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t length = strlen(path);

    if (length >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || attach(fd, (const struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        return -errno;
    return take_fd(&fd);
}

static int attach_as_client(int fd, const struct sockaddr *address, socklen_t size)
{
    return connect(fd, address, size);
}

static int attach_as_server(int fd, const struct sockaddr *address, socklen_t size)
{
    return bind(fd, address, size) < 0 ? -1 : listen(fd, LISTEN_BACKLOG);
}

int unix_connect(const char *path, int type)
{
    return unix_socket(path, type, attach_as_client);
}

int unix_listen(const char *path, int type)
{
    return unix_socket(path, type | SOCK_NONBLOCK, attach_as_server);
}

int unix_peer(int fd, struct ucred *out)
{
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, out, &(socklen_t){ sizeof(*out) }) < 0 ? -errno
                                                                                          : 0;
}

int socket_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) < 0 ? -errno : 0;
}

void socket_tune_for_loopback(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno"));
}

bool socket_local_address(int fd, struct address *address, uint16_t *port)
{
    struct sockaddr_storage local = { 0 };

    return getsockname(fd, (struct sockaddr *)&local, &(socklen_t){ sizeof(local) }) == 0 &&
           address_from_socket((struct sockaddr *)&local, address, port);
}

int tcp_listen(const struct address *address, uint16_t *port, const char *device)
{
    struct sockaddr_storage local;
    socklen_t size = address_to_socket(address, *port, &local);
    AUTO_CLOSE int fd = socket(local.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct address bound;

    if (fd < 0 || socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
        (local.ss_family == AF_INET6 && socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) < 0) ||
        (device &&
         setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)strlen(device)) < 0) ||
        attach_as_server(fd, (struct sockaddr *)&local, size) < 0 ||
        (*port == 0 && !socket_local_address(fd, &bound, port)))
        return -errno;
    return take_fd(&fd);
}

union rights {
    char space[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
};

int message_send(int fd, const void *bytes, size_t length, int passed)
{
    struct iovec vector = { (void *)bytes, length };
    struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };
    union rights rights = { 0 };

    if (passed >= 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(rights.space + CMSG_LEN(0), &passed, sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

ssize_t message_receive(int fd, void *bytes, size_t length, int *passed)
{
    struct iovec vector = { bytes, length };
    union rights rights = { 0 };
    struct msghdr message = {
        .msg_iov = &vector,
        .msg_iovlen = 1,
        .msg_control = passed ? &rights : NULL,
        .msg_controllen = passed ? CMSG_LEN(sizeof(int)) : 0,
    };
    ssize_t n = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

    if (passed)
        *passed = -1;
    if (n < 0)
        return -errno;
    if (passed && message.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(passed, rights.space + CMSG_LEN(0), sizeof(int));
    return message.msg_flags & MSG_TRUNC ? -EMSGSIZE : message.msg_flags & MSG_CTRUNC ? -EMFILE : n;
}

bool ipv4_is_local(struct in_addr address)
{
    return address.s_addr == htonl(INADDR_ANY) ||
           ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool ipv4_is_own(struct in_addr address)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq devices[64] = { 0 };
    struct ifconf list = { sizeof(devices), { .ifcu_req = devices } };

    if (fd < 0 || ioctl(fd, SIOCGIFCONF, &list) < 0)
        return false;
    for (size_t i = 0; i < (size_t)list.ifc_len / sizeof(*devices); i++)
        if (((struct sockaddr_in *)&devices[i].ifr_addr)->sin_addr.s_addr == address.s_addr)
            return true;
    return false;
}
