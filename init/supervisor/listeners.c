#include "init/supervisor/listeners.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "policy/util/file.h"

static int listen_at_path(const char *path, const char *purpose, gid_t group,
                          const struct trust *trust)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_WALK struct walk folder;
    struct stat status;
    int fd = walk_make(&folder, parent, trust);

    walk_refuse_link(&folder, purpose, path);
    if (fd == 0 && lstat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        unlink(path);
    mode_t mask = umask(0117);
    fd = fd < 0 ? fd : unix_listen(path, SOCK_STREAM);
    umask(mask);
    if (fd >= 0 && lchown(path, (uid_t)-1, group) < 0)
        fd = -errno;
    if (fd < 0)
        refuse("give it a folder that can be written (docker run --tmpfs /tmp), with nothing in "
               "the way",
               "cannot listen on %s %s: %s", purpose, path, strerror(-fd));
    return fd;
}

static int listen_on_loopback(uint16_t *port, const char *source, const char *variable)
{
    struct address loopback;

    address_parse("127.0.0.1", &loopback);
    int fd = tcp_listen(&loopback, port, NULL);

    /* Accepted sockets inherit the TTL, which gets their packets through an app's fence. */
    int r = fd < 0 ? fd : socket_option(fd, IPPROTO_IP, IP_TTL, FENCE_BROKER_TTL);
    if ((r == -EACCES || r == -EPERM) && (*port == 0 || *port >= IPPORT_RESERVED))
        refuse(GUARD_NESTING_FIX,
               "cannot start a broker: this process is nested inside another guard or sandbox");
    if (r < 0)
        refuse(xformat("check that loopback is up, or choose another port with %s", variable),
               "cannot listen on 127.0.0.1:%u: %s", *port, strerror(-r));
    socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_tune_for_loopback(fd);
    if (audit_is_on_stderr())
        log_from(source, "listening on 127.0.0.1:%u", *port);
    return fd;
}

/* The app's listener is bound to the loopback device, so ours can have the port on the others. */
static void listen_outside(struct listeners *listeners, uint16_t port, int fence_ttl,
                           const struct if_nameindex *devices)
{
    struct address any6 = { 0 }, any4;

    for (size_t i = 0; i < listeners->route_count; i++)
        if (listeners->routes[i].port == port)
            return; /* Two apps declare it; the first has it. */
    address_parse("0.0.0.0", &any4);
    for (const struct if_nameindex *device = devices; device->if_name; device++) {
        if (streq(device->if_name, "lo"))
            continue;
        int fd = tcp_listen(&any6, &port, device->if_name);
        if (fd == -EAFNOSUPPORT)
            fd = tcp_listen(&any4, &port, device->if_name);
        if (fd < 0)
            refuse("choose another port", "cannot listen on the bind port %u of %s: %s", port,
                   device->if_name, strerror(-fd));
        socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        *APPEND(listeners->routes, listeners->route_count) =
            (struct relay_route){ fd, NULL, port, fence_ttl };
    }
}

static void listen_for_apps(struct listeners *listeners, const struct runtime *runtime)
{
    struct if_nameindex *devices = NULL;

    EACH_INSTANCE (instance, runtime) {
        const struct boundary *boundary = &instance->boundary;

        for (size_t i = 0; boundary->guarded && i < boundary->bind_ports.count; i++) {
            if (!devices && !(devices = if_nameindex()))
                refuse(NULL, "cannot list the network devices: %s", strerror(errno));
            listen_outside(listeners, boundary->bind_ports.items[i],
                           boundary_guard_connects(boundary) ? fence_for_bind_ports().ttl
                                                             : boundary->fence.ttl,
                           devices);
        }
    }
    if (devices)
        if_freenameindex(devices);
}

void listeners_serve(struct listeners *listeners, const char *path)
{
    AUTO_CLOSE int other = unix_connect(path, SOCK_STREAM | SOCK_NONBLOCK);
    struct stat status;

    if (other >= 0 || (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode)))
        refuse("choose another path", "%s is %s", path,
               other >= 0 ? "being served already" : "not a socket");
    listeners->bus = listeners->github = listeners->dns = -1;
    listeners->egress = listen_at_path(path, "the broker's socket", getegid(),
                                       &(struct trust){ .owner = geteuid() });
    listeners->served_path = path;
    if (log_format() == LOG_BERTH)
        log_from(BROKER_NAME, "listening on %s", path);
    else
        log_info("listening on %s", path);
}

/* The relay takes the broker's port, and carries it to the broker outside. */
static void lead_outside(struct listeners *listeners, int *fd, char *remote)
{
    if (*fd >= 0)
        *APPEND(listeners->routes, listeners->route_count) =
            (struct relay_route){ take_fd(fd), remote, 0, 0 };
}

void listeners_open(struct listeners *listeners, struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

    listeners->bus = listeners->egress = listeners->github = listeners->dns = -1;
    if (plan->bus_socket)
        listeners->bus =
            listen_at_path(plan->bus_socket, "the bus socket",
                           plan->privileged ? plan->shared_gid : getegid(), &(struct trust){ 0 });
    if (plan_needs_broker(plan))
        listeners->egress =
            listen_on_loopback(&runtime->egress_port, BROKER_NAME, "BERTH_EGRESS_BROKER_PORT");
    if (plan_guards_github(plan))
        listeners->github = listen_on_loopback(&runtime->github_port, GITHUB_BROKER_NAME,
                                               "BERTH_GITHUB_API_BROKER_PORT");
    if (plan->dns_socket)
        listeners->dns =
            must_succeed(unix_listen(plan->dns_socket, SOCK_SEQPACKET), "listen for lookups");
    listen_for_apps(listeners, runtime);
    if (plan->remote_broker) {
        lead_outside(listeners, &listeners->egress, plan->remote_broker);
        lead_outside(listeners, &listeners->github, plan->remote_broker);
    }
}
