#include "init/helpers/relay.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/guard.h"
#include "init/helpers/dns_relay.h"
#include "init/ipc/relay_config.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "init/os/tunnel.h"

#define CONNECTIONS_MAX 2048

struct forwarding {
    const struct helper *helper;
    char *remote; /* a Unix socket; or else the app's own port */
    struct fence fence;
    size_t connections;
};

struct relayed {
    struct tunnel tunnel;
    struct forwarding *forwarding;
};

/* To the address that the client dialled, so that an app listening on 127.0.0.1 alone stays private
 * and no outsider seems to come from there. A guarded app has no IPv6. */
static int connect_to_app(const struct forwarding *forwarding, int client)
{
    AUTO_CLOSE int fd = guard_socket(SOCK_NONBLOCK, forwarding->fence);
    struct sockaddr_storage target, source;
    struct address address;
    uint16_t port;

    if (fd < 0 || !socket_local_address(client, &address, &port))
        return -1;
    if (!address_is_ipv4(&address))
        address_parse("127.0.0.2", &address);
    socklen_t size = address_to_socket(&address, port, &target);
    address_to_socket(&address, 0, &source);
    socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (bind(fd, (struct sockaddr *)&source, size) < 0 ||
        (connect(fd, (struct sockaddr *)&target, size) < 0 && errno != EINPROGRESS))
        return -1;
    return take_fd(&fd);
}

static void on_closed(struct tunnel *tunnel)
{
    struct relayed *relayed = (struct relayed *)tunnel;

    relayed->forwarding->connections--;
    free(relayed);
}

static void adopt(void *context, int client)
{
    struct forwarding *forwarding = context;
    int onward = -1;

    if (forwarding->connections < CONNECTIONS_MAX &&
        !(forwarding->remote && helper_is_foreign_app(forwarding->helper, client)))
        onward = forwarding->remote ? unix_connect(forwarding->remote, SOCK_STREAM | SOCK_NONBLOCK)
                                    : connect_to_app(forwarding, client);
    if (onward < 0) {
        socket_abort(client);
        return;
    }
    struct relayed *relayed = xalloc(sizeof(*relayed));
    relayed->forwarding = forwarding;
    forwarding->connections++;
    tunnel_start(&relayed->tunnel, forwarding->helper->loop, client, onward, on_closed);
}

static void start(struct helper *helper)
{
    const struct relay_config *config = (const struct relay_config *)helper->config;

    must_succeed(landlock_allow_port(&helper->ruleset, 0, NET_BIND_TCP), "add a Landlock rule");
    for (size_t i = 0; i < config->route_count; i++) {
        const struct relay_route *given = &config->routes[i];
        struct forwarding *forwarding = xalloc(sizeof(*forwarding));

        forwarding->helper = helper;
        forwarding->remote = given->remote ? xstrdup(given->remote) : NULL;
        forwarding->fence = (struct fence){ given->fence_ttl, true };
        if (forwarding->remote)
            helper_allow_path(helper, forwarding->remote, FS_RESOLVE_UNIX);
        else
            must_succeed(landlock_allow_port(&helper->ruleset, given->port, NET_CONNECT_TCP),
                         "add a Landlock rule");
        helper_listen(helper, given->listener, adopt, forwarding);
    }
    if (config->dns_token)
        dns_relay_start(helper, config->dns.listener, config->dns.remote, config->dns_token);
}

const struct helper_ops relay_helper = {
    .id = HELPER_RELAY,
    .config_coder = relay_config_coder,
    .config_size = sizeof(struct relay_config),
    .handled_net = NET_BIND_TCP | NET_CONNECT_TCP,
    .start = start,
};
