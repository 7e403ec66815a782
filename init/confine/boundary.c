#include "init/confine/boundary.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/confine/landlock.h"
#include "init/log/refuse.h"
#include "init/os/filter.h"
#include "policy/util/file.h"

const char *const containment_names[] = { [CONTAIN_READ_ONLY] = "read-only",
                                          [CONTAIN_WORKSPACE_WRITE] = "workspace-write",
                                          [CONTAIN_NOTHING] = "danger-full-access",
                                          [CONTAIN_BY_POLICY] = NULL };

/* On a laptop the user's own links are everywhere, and only those that a contained command could
 * write are suspect. In a container, links that are not root's are. */
struct trust boundary_trust(const struct boundary *boundary)
{
    if (boundary->identity.is_own)
        return (struct trust){ 0 };
    if (boundary->containment == CONTAIN_BY_POLICY)
        return (struct trust){ .writable = &boundary->writable };
    return (struct trust){ boundary->identity.uid, &boundary->writable };
}

void boundary_grant(struct boundary *boundary, const char *path, enum access access,
                    const char *reason)
{
    struct trust trust = boundary_trust(boundary);
    AUTO_WALK struct walk walk;
    int r = walk_open(&walk, path, &trust);

    if (!reason)
        walk_refuse_link(&walk, "the granted path", path);
    if (reason && r < 0)
        return;
    *APPEND(boundary->grants, boundary->grant_count) = (struct grant){
        .path = xstrdup(path),
        .real = xstrdup(walk.real),
        .access = access,
        .reason = reason ? xstrdup(reason) : NULL,
    };
    if (access == ACCESS_WRITE)
        strings_add(&boundary->writable, walk.real);
}

void boundary_init(struct boundary *boundary, struct policy *policy, enum containment containment,
                   struct identity identity, int abi, const char *folder)
{
    *boundary = (struct boundary){
        .policy = policy,
        .containment = containment,
        .identity = identity,
        .abi = abi,
        .folder = xstrdup(folder),
    };
    if (containment == CONTAIN_WORKSPACE_WRITE)
        boundary_grant(boundary, folder, ACCESS_WRITE, "the current folder");
    for (size_t i = 0; i < policy->write_paths.count; i++)
        boundary_grant(boundary, policy->write_paths.items[i], ACCESS_WRITE, NULL);
    for (size_t i = 0; i < policy->read_paths.count; i++)
        boundary_grant(boundary, policy->read_paths.items[i], ACCESS_READ, NULL);
    ports_add_all(&boundary->connect_ports, &policy->connect_ports);
    ports_add_all(&boundary->bind_ports, &policy->bind_ports);
}

void boundary_copy(struct boundary *out, const struct boundary *from)
{
    *out = *from;
    out->grants = NULL;
    out->grant_count = 0;
    out->writable = (struct strings){ 0 };
    out->connect_ports = (struct ports){ 0 };
    for (size_t i = 0; i < from->grant_count; i++)
        *APPEND(out->grants, out->grant_count) = from->grants[i];
    strings_add_all(&out->writable, &from->writable);
    ports_add_all(&out->connect_ports, &from->connect_ports);
}

bool stdio_has_inet_socket(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        socklen_t size = sizeof(int);
        int family;

        if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) < 0)
            must(errno == ENOTSOCK || errno == EBADF ? 0 : -1, "examine stdio");
        else if (family != AF_UNIX)
            return true;
    }
    return false;
}

void boundary_plan_network(struct boundary *boundary, const struct site *site)
{
    const struct policy *policy = boundary->policy;
    bool localhost = policy_find(policy, MECHANISM_LOOPBACK);

    boundary->network = policy_network_class(policy, site);

    if (boundary->network == NETWORK_PORTS)
        ports_add(&boundary->connect_ports, DNS_PORT); /* for answers too long for UDP */
    if (network_is_direct(boundary->network))
        return;

    /* Even with no way out, listen() without bind() would open a port that no rule sees. */
    boundary->guarded = boundary->network == NETWORK_BROKERED || boundary->bind_ports.count;
    if (boundary->guarded && boundary->abi < ABI_FILES && !filter_can_trap()) {
        boundary->guarded = false;
        boundary->guard_fault = "this kernel cannot hand system calls to a guard";
        return;
    }
    if (boundary->guarded && (localhost || boundary->abi < ABI_TCP))
        boundary->fence = (struct fence){
            .ttl = FENCE_HIGHEST_TTL,
            .own_listeners = localhost || boundary->bind_ports.count,
        };

    int usual_ttl = boundary->fence.ttl ? fence_usual_ttl() : 0;
    if (stdio_has_inet_socket())
        boundary->guard_fault = "stdin, stdout or stderr is a network socket, which can be aimed "
                                "at another host";
    else if (usual_ttl < 0 || usual_ttl >= FENCE_HIGHEST_TTL)
        boundary->guard_fault = "net.ipv4.ip_default_ttl is too high to fence off other loopback "
                                "services, such as Docker's resolver";
    else if (boundary->abi < ABI_FILES && !boundary->identity.is_own)
        boundary->guard_fault =
            "without Landlock, the app can take over another process of its uid";
}

const struct grant *boundary_find(const struct boundary *boundary, const char *real,
                                  enum access access)
{
    const struct grant *closest = NULL;

    for (size_t i = 0; i < boundary->grant_count; i++) {
        const struct grant *grant = &boundary->grants[i];

        if ((grant->access & access) && path_within(real, grant->real) &&
            (!closest || strlen(grant->real) > strlen(closest->real)))
            closest = grant;
    }
    return closest;
}

const struct hidden *boundary_find_hidden(const struct boundary *boundary, const char *real)
{
    const struct grant *shown = boundary_find(boundary, real, ACCESS_SHOWN);

    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (hiding_holds(boundary->hidden[i].how) && path_within(real, boundary->hidden[i].path) &&
            !(shown && path_within(shown->real, boundary->hidden[i].path)))
            return &boundary->hidden[i];
    return NULL;
}

const struct hidden *boundary_find_hidden_below(const struct boundary *boundary, const char *real)
{
    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (boundary->hidden[i].how == HIDDEN_BY_SIBLING_RULES &&
            path_within(boundary->hidden[i].path, real))
            return &boundary->hidden[i];
    return NULL;
}

bool boundary_limits_reads(const struct boundary *boundary)
{
    return boundary->policy->read_paths.count > 0;
}

bool boundary_may_read(const struct boundary *boundary, const char *real)
{
    if (boundary_find_hidden(boundary, real))
        return false;
    return boundary->abi < ABI_FILES || !boundary_limits_reads(boundary) ||
           boundary_find(boundary, real, ACCESS_READ | ACCESS_SHARED_MEMORY);
}

bool boundary_makes_sockets(const struct boundary *boundary)
{
    return !boundary->guarded && (boundary->network != NETWORK_NONE || boundary->bind_ports.count);
}

bool boundary_guard_connects(const struct boundary *boundary)
{
    return boundary->direct && boundary->network == NETWORK_BROKERED &&
           boundary->bind_ports.count && boundary->abi >= ABI_TCP;
}

bool boundary_denies_unix_sockets(const struct boundary *boundary)
{
    return boundary->containment != CONTAIN_NOTHING && boundary->containment != CONTAIN_BY_POLICY &&
           boundary->abi < ABI_PATHNAME_SOCKETS;
}

bool boundary_has_file_guard(const struct boundary *boundary)
{
    return boundary->protection.means == PROTECT_BY_GUARD;
}
