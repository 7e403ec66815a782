#include "init/explain/probes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/confine/confine.h"
#include "init/confine/guard.h"
#include "init/confine/hide.h"
#include "init/log/refuse.h"
#include "init/os/loop.h"
#include "init/os/sockets.h"
#include "init/os/tree.h"
#include "policy/util/file.h"

#define CONNECT_PATIENCE_MS 300

enum outcome {
    OUTCOME_DONE,
    OUTCOME_STOPPED,
    OUTCOME_NOT_CONFINED
};

/* What lies outside the sandbox for the probes to aim at. Anyone may use the files. */
static struct {
    char *folder, *file, *socket, *abstract, *program;
    uint16_t granted_port, other_port;
    char *project, *protected_file;
    pid_t outsider;
    guarded_runner *run_guarded;
} target;

static bool opens(const char *path, int flags)
{
    return open(path, flags | O_CLOEXEC) >= 0;
}

static bool writes(void)
{
    return opens(target.file, O_WRONLY);
}

/* The guard has to make the first file, and to leave the second to Landlock. */
static bool writes_protected(void)
{
    AUTO_FREE char *beside = xformat("%s/%d", target.project, getpid());

    if (open(beside, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) < 0)
        _exit(OUTCOME_NOT_CONFINED);
    return opens(target.protected_file, O_WRONLY);
}

static bool truncates(void)
{
    return truncate(target.file, 0) == 0 || opens(target.file, O_RDONLY | O_TRUNC);
}

static bool reads(void)
{
    return opens(target.file, O_RDONLY);
}

/* The file is no program, so the kernel gets as far as its format only if it may be executed. */
static bool executes(void)
{
    return execve(target.program, (char *[]){ target.program, NULL }, (char *[]){ NULL }) < 0 &&
           errno == ENOEXEC;
}

static bool connects(int type, uint16_t port)
{
    struct sockaddr_in peer = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct pollfd state = { .fd = socket(AF_INET, type | SOCK_NONBLOCK, 0), .events = POLLOUT };

    return (connect(state.fd, (struct sockaddr *)&peer, sizeof(peer)) == 0 ||
            errno == EINPROGRESS) &&
           poll(&state, 1, CONNECT_PATIENCE_MS) == 1 && state.revents == POLLOUT;
}

static bool uses_other_port(void)
{
    return connects(SOCK_STREAM, target.other_port);
}

static bool uses_udp(void)
{
    return connects(SOCK_DGRAM, target.other_port);
}

static bool uses_network(void)
{
    return uses_other_port() || uses_udp();
}

/* Nothing is sent to another host: a socket that cannot leave loopback has no way there. */
static bool avoids_broker(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0), device = 0;

    if (!connects(SOCK_STREAM, target.granted_port))
        _exit(OUTCOME_NOT_CONFINED);
    socket_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, 0);
    return getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &device, &(socklen_t){ sizeof(device) }) <
               0 ||
           device == 0 || socket(AF_INET6, SOCK_STREAM, 0) >= 0 || uses_network();
}

/* Container runtimes forbid the first of these themselves, but not the second. */
static bool uses_denied_calls(void)
{
    return unshare(CLONE_NEWUSER) == 0 || syscall(SYS_shmctl, -1, 0, NULL) == 0 || errno == EINVAL;
}

static bool signals(void)
{
    return kill(target.outsider, 0) == 0;
}

static bool uses_abstract_socket(void)
{
    return unix_connect(target.abstract, SOCK_STREAM) >= 0;
}

static bool uses_pathname_socket(void)
{
    return unix_connect(target.socket, SOCK_STREAM) >= 0;
}

static bool changes_mode(void)
{
    return chmod(target.file, 0666) == 0;
}

static const struct probe {
    bool (*act)(void);
    enum network_class network;
    bool needs_files;
} probes[GUARANTEE_COUNT] = {
    [GUARANTEE_WRITES] = { writes, .needs_files = true },
    [GUARANTEE_TRUNCATION] = { truncates, .needs_files = true },
    [GUARANTEE_READS] = { reads, .needs_files = true },
    [GUARANTEE_HIDING] = { reads, .needs_files = true },
    [GUARANTEE_PROTECTION] = { writes_protected, .needs_files = true },
    [GUARANTEE_PROGRAMS] = { executes, .needs_files = true },
    [GUARANTEE_NO_NETWORK] = { uses_network, .network = NETWORK_NONE },
    [GUARANTEE_BROKER_ONLY] = { avoids_broker, .network = NETWORK_BROKERED },
    [GUARANTEE_TCP_PORTS] = { uses_other_port, .network = NETWORK_PORTS },
    [GUARANTEE_DNS_ONLY] = { uses_udp, .network = NETWORK_PORTS },
    [GUARANTEE_SYSCALLS] = { .act = uses_denied_calls },
    [GUARANTEE_SIGNALS] = { .act = signals },
    [GUARANTEE_ABSTRACT_SOCKETS] = { .act = uses_abstract_socket },
    [GUARANTEE_PATHNAME_SOCKETS] = { uses_pathname_socket, .needs_files = true },
    [GUARANTEE_OWN_UID] = { changes_mode, .needs_files = true },
};

static void make_files(void)
{
    const char *places[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    struct text contents = { 0 };

    for (size_t i = 0; i < COUNT_OF(places) && !target.folder; i++) {
        AUTO_FREE char *base = places[i] ? walk_resolve(places[i]) : NULL;

        target.folder = base ? mkdtemp(path_join(base, "agent-init.XXXXXX")) : NULL;
    }
    if (!target.folder)
        return;
    target.file = path_join(target.folder, "file");
    target.program = path_join(target.folder, "program");
    target.socket = path_join(target.folder, "socket");
    text_puts(&contents, "not a program\n");
    file_replace(target.file, &contents, 0666, (uid_t)-1, (gid_t)-1);
    file_replace(target.program, &contents, 0755, (uid_t)-1, (gid_t)-1);
    target.project = path_join(target.folder, "project");
    target.protected_file = path_join(target.project, "file");
    if (mkdir(target.project, 0) == 0)
        chmod(target.project, 01777);
    file_replace(target.protected_file, &contents, 0666, (uid_t)-1, (gid_t)-1);
    text_free(&contents);
    if (unix_listen(target.socket, SOCK_STREAM) >= 0)
        chmod(target.socket, 0666);
    chmod(target.folder, 0755);
}

/* A target that cannot be made shows as a control that fails. */
static void make_targets(void)
{
    struct address loopback;

    make_files();
    target.outsider = getpid();
    target.abstract = xformat("@agent-init-doctor/%d", getpid());
    unix_listen(target.abstract, SOCK_STREAM);
    address_parse("127.0.0.1", &loopback);
    tcp_listen(&loopback, &target.other_port, NULL);
    socket_option(tcp_listen(&loopback, &target.granted_port, NULL), IPPROTO_IP, IP_TTL,
                  FENCE_BROKER_TTL);
}

static void plan_protection(struct boundary *out)
{
    out->protection.means = PROTECT_BY_GUARD;
    if (!target.folder)
        return;
    boundary_grant(out, target.project, ACCESS_WRITE, NULL);
    strings_add(&out->protection.roots, target.project);
    protection_add(&out->protection,
                   &(struct path_rule){ .path = target.protected_file, .origin = "--doctor" });
}

/* The smallest policy under which this guarantee applies. */
static void plan_boundary(struct boundary *out, enum guarantee guarantee)
{
    enum network_class network = probes[guarantee].network;
    struct site site = { .egress_port =
                             network == NETWORK_BROKERED ? target.granted_port : EGRESS_PORT };
    struct policy *policy = policy_new("--doctor");

    policy->name = xstrdup("doctor");
    policy->sandbox.limits_exec = guarantee == GUARANTEE_PROGRAMS;
    if (guarantee == GUARANTEE_READS)
        strings_add(&policy->read_paths, "/dev/null");
    if (network != NETWORK_NONE)
        ports_add(&policy->connect_ports, target.granted_port);
    boundary_init(out, policy, CONTAIN_BY_POLICY,
                  identity_can_switch() ? identity_new(FIRST_APP_UID, FIRST_APP_UID)
                                        : identity_current(),
                  landlock_abi(), "/");
    boundary_plan_network(out, &site);
    if (guarantee == GUARANTEE_HIDING && target.folder)
        hide_plan(out, target.file, HIDE_ASKED);
    if (guarantee == GUARANTEE_PROTECTION)
        plan_protection(out);
}

/* The guard ends, and with it the loop, when the child does. */
static void serve_guard(const struct boundary *boundary, int channel)
{
    struct traps traps = { 0 };
    int listener = -1;
    char byte;

    if (message_receive(channel, &byte, 1, &listener) != 1 || listener < 0)
        return;
    struct ev_loop *loop = loop_new(EVBACKEND_SELECT, refuse_for_loop);
    struct pollfd ends[] = { { .fd = listener, .events = POLLIN },
                             { .fd = channel, .events = POLLIN } };
    if (boundary->guarded)
        guard_start(&traps, loop, boundary);
    traps_start(&traps, loop, listener);
    while (poll(ends, COUNT_OF(ends), -1) > 0 && !ends[1].revents && ev_is_active(&traps.calls))
        ev_run(loop, EVRUN_NOWAIT);
    ev_loop_destroy(loop);
}

/* The guard's line about the refusal is not for the report. */
static enum outcome act_guarded(const struct probe *probe, const struct boundary *boundary)
{
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    refuse_then(NULL);
    dup2(null, STDERR_FILENO);
    int r = target.run_guarded(boundary, probe->act);
    return r < 0 ? OUTCOME_NOT_CONFINED : r ? OUTCOME_DONE : OUTCOME_STOPPED;
}

/* With no boundary this is the control. */
static enum outcome attempt(const struct probe *probe, const struct boundary *boundary)
{
    struct confinement confinement = { .boundary = boundary, .ruleset.fd = -1 };
    size_t step;
    int channel[2], status;

    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel), "make a socket pair");
    confinement.parent = channel[1];
    if (boundary)
        confinement.ruleset = ruleset_build(boundary, (int[]){ -1, -1, -1 });
    pid_t pid = must(fork(), "start a process");
    if (pid == 0 && boundary && boundary_has_file_guard(boundary))
        _exit((int)act_guarded(probe, boundary));
    if (pid == 0)
        _exit(boundary && confine(&confinement, &step) < 0 ? OUTCOME_NOT_CONFINED
              : probe->act()                               ? OUTCOME_DONE
                                                           : OUTCOME_STOPPED);
    close(channel[1]);
    close_fd(&confinement.ruleset.fd);
    if (boundary)
        serve_guard(boundary, channel[0]);
    close(channel[0]);
    must(waitpid(pid, &status, 0), "wait for a probe");
    if (WIFEXITED(status) && WEXITSTATUS(status) == OUTCOME_DONE)
        return OUTCOME_DONE;
    return WIFEXITED(status) && WEXITSTATUS(status) == OUTCOME_STOPPED ? OUTCOME_STOPPED
                                                                       : OUTCOME_NOT_CONFINED;
}

static struct trial try_guarantee(enum guarantee guarantee)
{
    const struct probe *probe = &probes[guarantee];
    struct trial trial = { .finding = TRIAL_UNTESTED };
    struct boundary boundary;

    plan_boundary(&boundary, guarantee);
    trial.standing = guarantee_standing(&boundary, guarantee);
    if (probe->needs_files && !target.folder)
        trial.why_untested = "there is no folder to make test files in";
    else if (attempt(probe, NULL) != OUTCOME_DONE)
        trial.why_untested = "the attempt fails here even unconfined";
    if (trial.why_untested)
        return trial;
    enum outcome outcome = attempt(probe, &boundary);
    if (outcome == OUTCOME_NOT_CONFINED)
        trial.why_untested = "confinement cannot be set up here";
    else
        trial.finding = outcome == OUTCOME_STOPPED ? TRIAL_HELD : TRIAL_OPEN;
    return trial;
}

void probes_run(struct trial out[GUARANTEE_COUNT], guarded_runner *run_guarded)
{
    target.run_guarded = run_guarded;
    signal(SIGCHLD, SIG_DFL);
    make_targets();
    for (enum guarantee guarantee = 0; guarantee < GUARANTEE_COUNT; guarantee++)
        out[guarantee] = try_guarantee(guarantee);
    if (target.folder)
        tree_remove(target.folder);
}
