/* The listeners and configuration of the bus, the broker and the relay. */
#include <errno.h>
#include <ev.h> /* before sys/auxv.h, which defines EV_NONE */
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "init/ipc/broker_config.h"
#include "init/ipc/bus_config.h"
#include "init/ipc/helper_table.h"
#include "init/ipc/relay_config.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"
#include "init/os/sockets.h"
#include "init/supervisor/control.h"
#include "init/supervisor/services.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

struct route {
    int listener;
    uint16_t port; /* 0 for the remote broker */
    int fence_ttl;
};

static struct {
    int bus, egress, github, counters;
    const char *serve_socket;
    struct route *routes;
    size_t route_count;
    char *program; /* for when /proc is not mounted */
} own = { .bus = -1, .egress = -1, .github = -1, .counters = -1 };

static PRINTF(2, 3) void announce(const char *source, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (audit_is_on_stderr())
        log_from(source, format, args);
    va_end(args);
}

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
    announce(source, "listening on 127.0.0.1:%u", *port);
    return fd;
}

/* The app's listener is bound to the loopback device, so ours can have the port on the others. */
static void listen_outside(uint16_t port, int fence_ttl, const struct if_nameindex *devices)
{
    struct address any6 = { 0 }, any4;

    for (size_t i = 0; i < own.route_count; i++)
        if (own.routes[i].port == port)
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
        *APPEND(own.routes, own.route_count) = (struct route){ fd, port, fence_ttl };
    }
}

static void listen_for_apps(const struct plan *plan)
{
    struct if_nameindex *devices = NULL;

    EACH_APP (app, plan) {
        const struct boundary *boundary = &app->boundary;

        for (size_t i = 0; boundary->guarded && i < boundary->bind_ports.count; i++) {
            if (!devices && !(devices = if_nameindex()))
                refuse(NULL, "cannot list the network devices: %s", strerror(errno));
            listen_outside(boundary->bind_ports.items[i], boundary->fence.ttl, devices);
        }
    }
    if (devices)
        if_freenameindex(devices);
}

static void listen_for_containers(const char *path)
{
    AUTO_CLOSE int other = unix_connect(path, SOCK_STREAM | SOCK_NONBLOCK);
    struct stat status;

    if (other >= 0 || (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode)))
        refuse("choose another path", "%s is %s", path,
               other >= 0 ? "being served already" : "not a socket");
    own.egress = listen_at_path(path, "the broker's socket", getegid(),
                                &(struct trust){ .owner = geteuid() });
    own.serve_socket = path;
    announce("egress-broker", "listening on %s", path);
}

void own_services_listen(struct plan *plan, const char *serve_socket)
{
    if (serve_socket) {
        listen_for_containers(serve_socket);
        return;
    }
    if (plan->bus_socket)
        own.bus =
            listen_at_path(plan->bus_socket, "the bus socket",
                           plan->privileged ? plan->shared_gid : getegid(), &(struct trust){ 0 });
    if (plan->kind != RUN_BOOT)
        plan->site.egress_port = plan->site.github_port = 0; /* Many commands can run at once. */
    if (plan_needs_broker(plan))
        own.egress = listen_on_loopback(&plan->site.egress_port, "egress-broker",
                                        "BERTH_EGRESS_BROKER_PORT");
    for (size_t i = 0; i < plan->app_count && own.github < 0; i++)
        if (policy_guards_github(plan->apps[i].boundary.policy))
            own.github = listen_on_loopback(&plan->site.github_port, "github-api-broker",
                                            "BERTH_GITHUB_API_BROKER_PORT");
}

static void become_service(const struct kept *kept)
{
    char *arguments[] = { "agent-init", HELPER_FLAG, (char *)kept->name, NULL },
         *nothing[] = { NULL };
    sigset_t finish;

    if (dup2(kept->config, HELPER_CONFIG) < 0 || dup2(kept->far_channel, HELPER_CHANNEL) < 0 ||
        dup2(log_fd(), STDERR_FILENO) < 0 || fcntl(own.counters, F_SETFD, 0) < 0 ||
        (audit_file() >= 0 && fcntl(audit_file(), F_SETFD, 0) < 0))
        return;
    for (size_t i = 0; i < kept->listener_count; i++)
        if (fcntl(kept->listeners[i], F_SETFD, 0) < 0)
            return;
    sigemptyset(&finish);
    sigaddset(&finish, SIGNAL_FINISH);
    signal(SIGNAL_FINISH, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &finish, NULL);
    execve("/proc/self/exe", arguments, nothing);
    execve(own.program, arguments, nothing);
}

static void add(const struct plan *plan, enum helper_id id)
{
    uid_t uid = helper_types[id].uid;
    struct kept *kept = services_add(helper_types[id].name, RESTART_ALWAYS, become_service);
    struct stat remote;
    int channel[2];
    if (own.counters < 0) {
        own.counters =
            must_succeed(memory_file("counters", &(struct counters){ 0 }, sizeof(struct counters)),
                         "make a memory file");
        own.program = path_absolute((const char *)getauxval(AT_EXECFN));
    }
    struct helper_config c = { (char *)audit_boot_id(),
                               plan->settings->quiet,
                               audit_is_on_stderr(),
                               audit_file(),
                               own.counters,
                               plan->abi,
                               plan->privileged ? identity_new(uid, uid) : identity_current(),
                               NULL,
                               0 };
    if (id == HELPER_RELAY && plan->egress.remote && stat(plan->egress.remote, &remote) == 0)
        identity_join(&c.identity, remote.st_gid);
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel), "make a socket pair");
    kept->channel = channel[0];
    kept->far_channel = channel[1];
    EACH_APP (app, plan)
        *APPEND(c.apps, c.app_count) =
            (struct helper_app){ app->boundary.identity.uid, app->boundary.fence.ttl,
                                 app->boundary.policy };
    if (id == HELPER_BUS) {
        *APPEND(kept->listeners, kept->listener_count) = own.bus;
        kept->config = config_write(bus_config_coder, &(struct bus_config){ c, own.bus });
    } else if (id == HELPER_RELAY) {
        struct relay_config r = { .common = c };
        for (size_t i = 0; i < own.route_count; i++) {
            *APPEND(kept->listeners, kept->listener_count) = own.routes[i].listener;
            *APPEND(r.routes, r.route_count) =
                (struct relay_route){ own.routes[i].listener,
                                      own.routes[i].port ? NULL : plan->egress.remote,
                                      own.routes[i].port, own.routes[i].fence_ttl };
        }
        kept->config = config_write(relay_config_coder, &r);
    } else {
        const struct planned_egress *e = &plan->egress;
        struct broker_config b = {
            c,
            own.egress,
            own.github,
            NULL,
            0,
            { e->upstream, e->bypass, e->github, e->roots_path,
              (char *)env_get(&plan->env, "BERTH_GITHUB_API_UPSTREAM_CA_PATH") },
            e->ca_key,
            e->ca_certificate,
            plan->kind == RUN_SERVE_EGRESS,
            plan->kind != RUN_SERVE_EGRESS && plan->kind != RUN_LEARN &&
                (plan->kind == RUN_CONTAINED || plan->app_count > 1 ||
                 plan->apps[0].boundary.policy->sandbox.credential_count > 0),
            control_is_open(),
            plan->kind == RUN_CONTAINED || control_is_open(),
            plan->kind == RUN_LEARN,
            plan->settings->trace
        };
        EACH_APP (app, plan) {
            struct app_credentials *k = APPEND(b.credentials, b.credentials_count);
            for (size_t i = 0; i < app->boundary.policy->sandbox.credential_count; i++) {
                strings_adopt(&k->values, app->swaps[i].value);
                strings_adopt(&k->stand_ins, app->swaps[i].stand_in);
            }
        }
        *APPEND(kept->listeners, kept->listener_count) = own.egress;
        if (own.github >= 0)
            *APPEND(kept->listeners, kept->listener_count) = own.github;
        kept->config = config_write(broker_config_coder, &b);
        services_watch_channel(kept);
        if (e->upstream)
            announce(BROKER_NAME, "chaining allowed CONNECTs through upstream proxy");
    }
    must_succeed(kept->config, "make a memory file");
}

void own_services_start(struct plan *plan)
{
    const int remote_listeners[] = { own.egress, own.github };

    if (plan->kind != RUN_SERVE_EGRESS)
        listen_for_apps(plan);
    for (size_t i = 0; i < COUNT_OF(remote_listeners) && plan->egress.remote; i++)
        if (remote_listeners[i] >= 0)
            *APPEND(own.routes, own.route_count) =
                (struct route){ .listener = remote_listeners[i] };
    if (own.bus >= 0)
        add(plan, HELPER_BUS);
    if (own.egress >= 0 && !plan->egress.remote)
        add(plan, HELPER_BROKER);
    if (own.route_count)
        add(plan, HELPER_RELAY);
    plan_forget_credentials(plan);

    /* Init notices no client while it waits for daemons or starts further apps. */
    if (plan->kind == RUN_SERVE_EGRESS || plan->daemons.count || plan->app_count > 1)
        services_launch_all();
    else
        services_launch_soon();
}

void own_services_unlink(void)
{
    if (own.serve_socket)
        unlink(own.serve_socket);
}

void own_services_count(struct counters *out)
{
    if (own.counters < 0 || pread(own.counters, out, sizeof(*out), 0) != sizeof(*out))
        *out = (struct counters){ 0 };
}
