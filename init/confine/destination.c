#include "init/confine/destination.h"

#include <arpa/inet.h>
#include <errno.h>

#include "init/os/sock_diag.h"
#include "init/os/sockets.h"

static bool may_listen(const struct boundary *boundary, uint16_t port)
{
    if (policy_find(boundary->policy, MECHANISM_LOOPBACK))
        return true;
    return ports_has(&boundary->bind_ports, port) &&
           (boundary->fence.own_listeners || boundary_guard_connects(boundary));
}

static bool is_granted_host(const struct policy *policy, const struct sockaddr_in *to)
{
    struct host named = { .name = "localhost", .port = ntohs(to->sin_port) }, literal = named;

    inet_ntop(AF_INET, &to->sin_addr, literal.name, sizeof(literal.name));
    EACH_CAPABILITY (capability, policy)
        if (host_pattern_grants(&capability->right.host, &named) ||
            host_pattern_grants(&capability->right.host, &literal))
            return true;
    return false;
}

int destination_of(const struct boundary *boundary, const struct sockaddr_in *to)
{
    int elsewhere = boundary->broker_port ? DESTINATION_BROKER : -EACCES;
    struct sockaddr_in real = *to;
    uint16_t port = ntohs(to->sin_port);
    struct tcp_listener listener;

    if (!ipv4_is_local(to->sin_addr) && !(may_listen(boundary, port) && ipv4_is_own(to->sin_addr)))
        return elsewhere;
    if (port == DNS_PORT && boundary->broker_port)
        return DESTINATION_BROKER;
    if (real.sin_addr.s_addr == htonl(INADDR_ANY))
        real.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (ports_has(&boundary->connect_ports, port))
        return !boundary->broker_port || real.sin_addr.s_addr == htonl(INADDR_LOOPBACK)
                   ? DESTINATION_LOOPBACK
                   : elsewhere;
    if (boundary->containment == CONTAIN_NOTHING)
        return DESTINATION_LOOPBACK;
    if (!may_listen(boundary, port))
        return elsewhere;

    /* The fence drops the kernel's own refusal too, which would leave the app waiting. */
    int found = sock_diag_find_listener(&real, &listener);
    if (found > 0)
        return listener.owner == boundary->identity.uid && listener.device == LOOPBACK_INDEX
                   ? DESTINATION_LOOPBACK
                   : elsewhere;
    if (is_granted_host(boundary->policy, &real))
        return elsewhere;
    return found == 0 ? -ECONNREFUSED : DESTINATION_LOOPBACK;
}
