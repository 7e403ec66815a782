/* Carries connections to where a guarded app cannot: from outside the container to its listeners on
 * loopback, and from the broker's port to a broker outside the container. It reads none of it. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/guard.h"
#include "init/helpers/helper.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "init/os/tunnel.h"

#define CONNECTIONS_MAX 2048

struct route {
    const struct service *service;
    char *remote; /* a Unix socket; or else the app's own port */
    struct fence fence;
    size_t connections;
};

struct relayed {
    struct tunnel tunnel;
    struct route *route;
};

/* To the address that the client dialled, so that an app listening on 127.0.0.1 alone stays private
 * and no outsider seems to come from there. A guarded app has no IPv6. */
static int connect_to_app(const struct route *route, int client)
{
    AUTO_CLOSE int fd = guard_socket(SOCK_NONBLOCK, route->fence);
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

    relayed->route->connections--;
    free(relayed);
}

static void adopt(struct listener *listener, int client)
{
    struct route *route = (struct route *)listener->context;
    int onward = -1;

    if (route->connections < CONNECTIONS_MAX &&
        !(route->remote && service_is_foreign_app(route->service, client)))
        onward = route->remote ? unix_connect(route->remote, SOCK_STREAM | SOCK_NONBLOCK)
                               : connect_to_app(route, client);
    if (onward < 0) {
        socket_abort(client);
        return;
    }
    struct relayed *relayed = xalloc(sizeof(*relayed));
    relayed->route = route;
    route->connections++;
    tunnel_start(&relayed->tunnel, route->service->loop, client, onward, on_closed);
}

void relay_service(struct service *service)
{
    const struct node *routes = node_get(service->config, "routes");

    must_succeed(landlock_allow_port(&service->ruleset, 0, NET_BIND_TCP), "add a Landlock rule");
    for (size_t i = 0; i < node_count(routes); i++) {
        const struct node *node = routes->items[i];
        struct route *route = xalloc(sizeof(*route));
        uint16_t port = (uint16_t)node_number(node, "port");

        route->service = service;
        route->remote = node_exact(node_get(node, "remote"));
        route->fence = (struct fence){ (int)node_number(node, "fenceTtl"), true };
        if (route->remote)
            service_allow_path(service, route->remote, FS_RESOLVE_UNIX);
        else
            must_succeed(landlock_allow_port(&service->ruleset, port, NET_CONNECT_TCP),
                         "add a Landlock rule");
        service_listen(service, (int)node_number(node, "listener"), adopt, route);
    }
}
