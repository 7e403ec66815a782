#include "init/os/sock_diag.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "init/os/sockets.h"

struct packet {
    struct nlmsghdr header;
    union {
        struct inet_diag_req_v2 inet_request;
        struct inet_diag_msg inet;
        struct unix_diag_req unix_request;
        struct unix_diag_msg unix_socket;
        char bytes[1024];
    };
};

static int netlink = -1;

bool sock_diag_open(void)
{
    if (netlink < 0)
        netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return netlink >= 0;
}

/* The kernel has answered by the time send() returns. Returns the size of the answer's body. */
static size_t exchange(struct packet *packet, size_t size)
{
    static uint32_t sequence;
    struct sockaddr_nl sender = { .nl_pid = 1 };

    packet->header = (struct nlmsghdr){
        .nlmsg_len = (uint32_t)(sizeof(packet->header) + size),
        .nlmsg_type = SOCK_DIAG_BY_FAMILY,
        .nlmsg_flags = NLM_F_REQUEST,
        .nlmsg_seq = ++sequence,
    };
    if (send(netlink, packet, packet->header.nlmsg_len, 0) < 0)
        return 0;
    ssize_t n = recvfrom(netlink, packet, sizeof(*packet), 0, (struct sockaddr *)&sender,
                         &(socklen_t){ sizeof(sender) });
    if (n < (ssize_t)sizeof(packet->header) || sender.nl_pid != 0 ||
        packet->header.nlmsg_type != SOCK_DIAG_BY_FAMILY || packet->header.nlmsg_seq != sequence)
        return 0;
    return (size_t)n - sizeof(packet->header);
}

/* With no exact match the kernel offers a listener on that port. */
static bool find_tcp(const struct sockaddr_in *local, const struct sockaddr_in *remote,
                     struct inet_diag_msg *out)
{
    struct packet packet = { .inet_request = {
        .sdiag_family = AF_INET,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = UINT32_MAX,
        .id = {
            .idiag_sport = local->sin_port,
            .idiag_dport = remote->sin_port,
            .idiag_src = { local->sin_addr.s_addr },
            .idiag_dst = { remote->sin_addr.s_addr },
            .idiag_if = LOOPBACK_INDEX,
            .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE },
        },
    } };

    if (exchange(&packet, sizeof(packet.inet_request)) < sizeof(packet.inet))
        return false;
    *out = packet.inet;
    return true;
}

bool sock_diag_sees_listener(int fd)
{
    struct sockaddr_in ours = { 0 };

    return getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){ sizeof(ours) }) == 0 &&
           find_tcp(&ours, &(struct sockaddr_in){ 0 }, &(struct inet_diag_msg){ 0 });
}

/* A kernel that cannot tell answers as if there were no listener, so it is tried on one of ours. */
static bool can_see_listeners(void)
{
    static int can = -1;

    if (can < 0) {
        AUTO_CLOSE int fd = tcp_listen(&(struct address){ { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
                                       &(uint16_t){ 0 }, NULL);

        if (fd >= 0)
            can = sock_diag_open() && sock_diag_sees_listener(fd);
    }
    return can > 0;
}

int sock_diag_find_listener(const struct sockaddr_in *address, struct tcp_listener *out)
{
    struct inet_diag_msg found;

    if (!can_see_listeners())
        return -EOPNOTSUPP;
    if (!find_tcp(address, &(struct sockaddr_in){ 0 }, &found))
        return 0;
    *out = (struct tcp_listener){ found.idiag_uid, found.id.idiag_if };
    return 1;
}

bool sock_diag_peer_owner(int fd, uid_t *out)
{
    struct sockaddr_in ours = { 0 }, theirs = { 0 };
    struct inet_diag_msg found;

    if (getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){ sizeof(ours) }) < 0 ||
        getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){ sizeof(theirs) }) < 0)
        return false;

    /* A listener, or a closed socket, which is reported as root's, would name the wrong user. */
    if (!find_tcp(&theirs, &ours, &found) || found.idiag_state == TCP_LISTEN ||
        found.idiag_inode == 0 || found.id.idiag_sport != theirs.sin_port ||
        found.id.idiag_dport != ours.sin_port)
        return false;
    *out = found.idiag_uid;
    return true;
}

/* The first word of one attribute of a Unix socket. */
static bool unix_attribute(uint32_t inode, uint32_t show, uint16_t type, uint32_t *out)
{
    struct packet packet = { .unix_request = {
                                 .sdiag_family = AF_UNIX,
                                 .udiag_ino = inode,
                                 .udiag_show = show,
                                 .udiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE },
                             } };
    size_t size = exchange(&packet, sizeof(packet.unix_request));
    struct nlattr attribute;

    for (size_t at = sizeof(packet.unix_socket); at + sizeof(attribute) + sizeof(*out) <= size;
         at += (attribute.nla_len + 3u) & ~3u) {
        memcpy(&attribute, packet.bytes + at, sizeof(attribute));
        memcpy(out, packet.bytes + at + sizeof(attribute), sizeof(*out));
        if (attribute.nla_type == type || attribute.nla_len == 0)
            return attribute.nla_type == type;
    }
    return false;
}

bool sock_diag_is_shut(ino_t inode)
{
    uint32_t directions;

    return sock_diag_open() &&
           unix_attribute((uint32_t)inode, 0, UNIX_DIAG_SHUTDOWN, &directions) &&
           (uint8_t)directions;
}

bool sock_diag_unread(int fd, size_t *out)
{
    struct stat status;
    uint32_t peer, unread;

    if (fstat(fd, &status) < 0 ||
        !unix_attribute((uint32_t)status.st_ino, UDIAG_SHOW_PEER, UNIX_DIAG_PEER, &peer) ||
        !unix_attribute(peer, UDIAG_SHOW_RQLEN, UNIX_DIAG_RQLEN, &unread))
        return false;
    *out = unread;
    return true;
}
