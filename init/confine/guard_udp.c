#include "init/confine/guard_udp.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/os/filter.h"
#include "init/os/sock_diag.h"
#include "init/os/sockets.h"

#define BLOCK_SIZE (WINDOW_LAST + 1)
#define BLOCKS_MAX 64
#define MARGIN     32
#define OWN_PORT   49152

#define CONTINUE 1 /* in place of a result: the kernel carries out the call */

/* Returns the number, or -ENOENT. Installing replaces what is there, so a block is used only if
 * other threads have a whole margin of lower numbers to take first. */
static int find_in_window(const struct socket_call *caller)
{
    for (int block = 0; block < BLOCKS_MAX * BLOCK_SIZE; block += BLOCK_SIZE) {
        int first = block + WINDOW_FIRST;
        int r = socket_call_find_fd(caller, first - 1, first - MARGIN, true);

        if (r >= 0)
            continue;
        if (r == -ENOENT)
            r = socket_call_find_fd(caller, block + WINDOW_LAST, first, false);
        if (r != -ENOENT)
            return r;
    }
    return -ENOENT;
}

/* Neither kind can be aimed anywhere new. With no broker it is a socket that any app may make. */
static int open_stand_in(const struct boundary *boundary)
{
    if (!boundary->dns_socket) {
        int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        return fd < 0 ? -errno : fd;
    }
    AUTO_CLOSE int fd = unix_connect(boundary->dns_socket, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (fd < 0 || message_send(fd, boundary->dns_token, strlen(boundary->dns_token), -1) < 0)
        return -ENOBUFS;
    return take_fd(&fd);
}

int guard_udp_supply(const struct boundary *boundary, struct socket_call *caller)
{
    int type = (int)caller->call->data.args[1], number = find_in_window(caller);
    uint64_t id = caller->call->id;

    if (number < 0 && number != -ENOENT)
        return -EPERM;
    AUTO_CLOSE int fd = open_stand_in(boundary);
    if (fd < 0)
        return fd;

    /* musl's resolver heeds no error but that of bind(), and asks for a non-blocking socket. */
    enum mark mute = type & SOCK_NONBLOCK ? MARK_MUTE_UNBINDABLE : MARK_MUTE;
    int r = socket_call_adopt(caller, fd, boundary->dns_socket ? MARK_DNS : mute);
    if (r < 0 || fcntl(fd, F_SETFL, type & SOCK_NONBLOCK) < 0)
        return r < 0 ? r : -errno;
    r = notify_return_fd(caller->listener, id, fd, number, type & SOCK_CLOEXEC);
    if (r == -EBADF) /* The window lies above the app's limit. */
        r = notify_return_fd(caller->listener, id, fd, -1, type & SOCK_CLOEXEC);
    return r;
}

/* For --learn, which confines nothing, and has to see what else the command does with UDP. */
static int make_real(const struct socket_call *caller)
{
    int flags = socket_call_flags(caller);
    AUTO_CLOSE int fd =
        flags < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | (flags & O_NONBLOCK), 0);

    if (fd < 0)
        return -ENOBUFS;
    int r = notify_install_fd(caller->listener, caller->call->id, fd,
                              (int)caller->call->data.args[0], flags & O_CLOEXEC);
    return r < 0 ? r : CONTINUE;
}

/* Libc sorts addresses, and asks whether there is IPv4 at all, by connecting and sending nothing.
 */
static int aim(const struct boundary *boundary, struct socket_call *caller, uint64_t at, bool sends)
{
    struct sockaddr_in to;
    int r = socket_call_read(caller, at, &to, sizeof(to));

    if (r < 0 || to.sin_family == AF_UNSPEC)
        return r;
    bool is_dns = ntohs(to.sin_port) == DNS_PORT;
    if (!is_dns && boundary->containment == CONTAIN_NOTHING)
        return make_real(caller);
    if (is_dns ? caller->mark != MARK_DNS : sends || !ipv4_is_local(to.sin_addr))
        return -ENETUNREACH;
    r = socket_call_mark(caller, -1, caller->mark, &to);
    return r < 0 ? r : sends ? CONTINUE : 0;
}

static int pretend_to_bind(const struct boundary *boundary, struct socket_call *caller)
{
    struct sockaddr_in at;
    int r = socket_call_read(caller, caller->call->data.args[1], &at, sizeof(at));

    if (r == 0 && at.sin_port && boundary->containment == CONTAIN_NOTHING)
        return make_real(caller);

    /* A server on a port of its choice would wait for ever, and is better told. */
    return r < 0 ? r : at.sin_port || caller->mark == MARK_MUTE_UNBINDABLE ? -EPERM : 0;
}

/* Resolvers check who answered. Given no room, the kernel leaves the address as we wrote it, and
 * reports the length of its own, which is chosen to be the same. */
static int name_sender(struct socket_call *caller, uint64_t at, uint64_t length_at)
{
    if (caller->mark != MARK_DNS)
        return CONTINUE;
    if (sock_diag_is_shut(caller->inode)) /* musl would take the end for an empty datagram. */
        return -ECONNREFUSED;
    if (!at)
        return CONTINUE;
    int r = socket_call_put_address(caller, at, length_at, &caller->address);
    if (r == 0)
        r = socket_call_write(caller, length_at, &(socklen_t){ 0 }, sizeof(socklen_t));
    return r < 0 ? r : CONTINUE;
}

static int name_sender_in_header(struct socket_call *caller, uint64_t header)
{
    uint64_t at;
    int r = socket_call_read(caller, header + offsetof(struct msghdr, msg_name), &at, sizeof(at));

    return r < 0 ? r : name_sender(caller, at, header + offsetof(struct msghdr, msg_namelen));
}

/* Java lists the interfaces through a UDP socket. Passing the ioctl on would let the app's choice
 * of name load a kernel module with our rights. */
static int describe_interface(struct socket_call *caller, uint32_t question, uint64_t at)
{
    struct ifaddrs *all;
    struct ifreq request;
    int r = socket_call_read(caller, at, &request, sizeof(request));

    if (r < 0 || getifaddrs(&all) < 0)
        return r < 0 ? r : -errno;
    r = -EADDRNOTAVAIL;
    for (const struct ifaddrs *one = all; one && r == -EADDRNOTAVAIL; one = one->ifa_next) {
        const struct sockaddr *answer = question == SIOCGIFADDR      ? one->ifa_addr
                                        : question == SIOCGIFNETMASK ? one->ifa_netmask
                                                                     : one->ifa_broadaddr;

        if (!one->ifa_addr || one->ifa_addr->sa_family != AF_INET ||
            strncmp(one->ifa_name, request.ifr_name, IFNAMSIZ) != 0)
            continue;
        request.ifr_addr = answer ? *answer : (struct sockaddr){ .sa_family = AF_INET };
        r = socket_call_write(caller, at, &request, sizeof(request));
    }
    freeifaddrs(all);
    return r;
}

static int emulate(const struct boundary *boundary, struct socket_call *caller)
{
    const struct sockaddr_in own = { AF_INET, htons(OWN_PORT), { htonl(INADDR_LOOPBACK) }, { 0 } };
    const __u64 *arguments = caller->call->data.args;

    switch (caller->call->data.nr) {
    case SYS_bind:
        return pretend_to_bind(boundary, caller);
    case SYS_connect:
        return aim(boundary, caller, arguments[1], false);
    case SYS_sendto:
        return aim(boundary, caller, arguments[4], true);
    case SYS_recvfrom:
        return name_sender(caller, arguments[4], arguments[5]);
    case SYS_recvmsg:
        return name_sender_in_header(caller, arguments[1]);
    case SYS_getsockname:
        return socket_call_put_address(caller, arguments[1], arguments[2], &own);
    case SYS_getpeername:
        return caller->address.sin_port
                   ? socket_call_put_address(caller, arguments[1], arguments[2], &caller->address)
                   : -ENOTCONN;
    case SYS_ioctl:
        return describe_interface(caller, (uint32_t)arguments[1], arguments[2]);
    default:
        return -EOPNOTSUPP;
    }
}

enum trap_result guard_udp_handle(const struct boundary *boundary, struct socket_call *caller)
{
    int r = emulate(boundary, caller);

    if (r == CONTINUE)
        notify_continue(caller->listener, caller->call->id);
    else
        notify_answer(caller->listener, caller->call->id, r);
    return TRAP_TAKEN;
}
