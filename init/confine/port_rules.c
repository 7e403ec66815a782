#include "init/confine/port_rules.h"

uint64_t port_rules_handled(const struct boundary *boundary)
{
    if (boundary->network == NETWORK_OPEN)
        return 0;
    if (policy_find(boundary->policy, MECHANISM_LOOPBACK))
        return boundary_guard_connects(boundary) ? NET_CONNECT_TCP : 0;
    return NET_BIND_TCP | NET_CONNECT_TCP | NET_BIND_UDP | NET_SEND_UDP;
}

static int allow_each(const struct ruleset *ruleset, const uint16_t *ports, size_t count,
                      uint64_t rights)
{
    int r = 0;

    for (size_t i = 0; i < count && r == 0; i++)
        r = landlock_allow_port(ruleset, ports[i], rights);
    return r;
}

int port_rules_add(const struct ruleset *ruleset, const struct boundary *boundary)
{
    /* musl asks whether there is IPv4 by connecting to the last port, and gives up on EACCES. */
    static const uint16_t for_lookups[] = { DNS_PORT, UINT16_MAX };
    const struct ports *bind = &boundary->bind_ports, *connect = &boundary->connect_ports;
    int r = allow_each(ruleset, bind->items, bind->count, NET_BIND_TCP);

    if (r == 0 && !boundary_guard_connects(boundary))
        r = allow_each(ruleset, connect->items, connect->count, NET_CONNECT_TCP);
    if (r < 0 || boundary->network != NETWORK_PORTS)
        return r;
    r = allow_each(ruleset, for_lookups, COUNT_OF(for_lookups), NET_SEND_UDP);
    return r < 0 ? r : landlock_allow_port(ruleset, 0, NET_BIND_UDP);
}
