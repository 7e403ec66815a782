#include "init/helpers/denials.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/explain/answer.h"
#include "init/log/log.h"
#include "policy/util/file.h"

#define LINES_MAX 10000

#define PROXY_FIX                                                                                  \
    "this client ignores the proxy variables: point it at $HTTPS_PROXY (HTTP or SOCKS5), and "     \
    "grant network:host:NAME"

static PRINTF(3, 4) void report(const struct act *act, const char *fix, const char *format, ...)
{
    static void *seen;
    static size_t seen_count;
    AUTO_FREE char *program = thread_link(act->thread, "exe");
    AUTO_TEXT struct text line = { 0 };
    va_list args;

    text_printf(&line, "%s ", program ? program : "a process that hides its memory");
    va_start(args, format);
    text_vprintf(&line, format, args);
    va_end(args);
    if (seen_count > LINES_MAX || !string_set_add(&seen, line.data))
        return;
    seen_count++;
    if (seen_count > LINES_MAX)
        log_warning(NULL, "%d denials have been traced; the rest are left out", LINES_MAX);
    else
        log_warning(fix, "denied: %s", line.data);
}

/* Returns false, having said nothing, if we know of nothing that stands in the request's way. */
static bool report_request(const struct boundary *boundary, const struct act *act, const char *verb,
                           const char *object, const char *prefix, const char *scope)
{
    struct sandbox_view view = { .boundary = *boundary, .is_live = true, .runs_anyway = true };
    AUTO_FREE char *request = xformat("%s%s", prefix, scope);
    CLEANUP(answer_free) struct answer answer = { 0 };

    if (answer_request(&answer, &view, request) || answer.effect == EFFECT_ALLOW)
        return false;
    if (answer.note.length)
        text_printf(&answer.reason, " (%s)", answer.note.data);
    report(act, answer.fix.length ? answer.fix.data : NULL, "cannot %s %s: %s", verb, object,
           answer.reason.data);
    return true;
}

/* A name that is there is changed through its folder, whatever it leads to. */
static bool report_entry(const struct boundary *boundary, const struct act *act, const char *path)
{
    struct stat status;
    AUTO_FREE char *folder = path && lstat(path, &status) == 0 ? path_parent(path) : NULL;

    return path && report_request(boundary, act, "write", path,
                                  "filesystem:write:", folder ? folder : path);
}

/* The folder that --containment makes writable gives no way to the sockets of others in it. */
static bool report_socket(const struct boundary *boundary, const struct act *act)
{
    AUTO_FREE char *capability = xformat("filesystem:write:%s", act->path);
    AUTO_TEXT struct text fix = { 0 };

    if (report_request(boundary, act, "connect to the socket", act->path, capability, ""))
        return true;
    text_puts(&fix, "pass ");
    write_allow_flag(&fix, capability);
    report(act, fix.data, "cannot connect to the socket %s: it needs a grant of its own",
           act->path);
    return true;
}

static bool explain_path(const struct boundary *boundary, const struct act *act)
{
    if (act->kind == ACT_EXEC)
        return report_request(boundary, act, "run", act->path, "exec:", act->path);
    if (act->kind == ACT_CHANGE_ENTRY || act->kind == ACT_BIND)
        return report_entry(boundary, act, act->path) ||
               report_entry(boundary, act, act->other_path);
    if (act->kind == ACT_CONNECT || act->kind == ACT_SEND)
        return report_socket(boundary, act);
    if ((act->kind == ACT_WRITE || (act->creates && access(act->path, F_OK) < 0)) &&
        report_request(boundary, act, "write", act->path, "filesystem:write:", act->path))
        return true;
    return report_request(boundary, act, "read", act->path, "filesystem:read:", act->path);
}

static void observe_path(const struct boundary *boundary, const struct act *act)
{
    const char *path = act->path ? act->path : "a file";

    if (act->error != EACCES && act->error != EPERM && act->error != EROFS && act->error != EXDEV)
        return;
    if (act->kind == ACT_CHANGE_MODE) {
        report(act, "the policy has no say in this: only the owner of a file may",
               "cannot change the mode, owner or times of %s: %s", path, strerror(act->error));
        return;
    }
    if (act->path && !path_is_per_process(path) && explain_path(boundary, act))
        return;

    /* Between two filesystems that error is the usual one, and callers copy instead. */
    if (act->error != EXDEV)
        report(act, NULL, "cannot use %s: %s", path, strerror(act->error));
}

static void observe_socket(const struct boundary *boundary, const struct act *act)
{
    bool is_inet = act->family == AF_INET || act->family == AF_INET6;
    const char *fix = policy_needs_broker(boundary->policy) ? PROXY_FIX : "grant network:host:NAME";

    if (is_inet && act->is_udp && act->error == EPERM)
        report(act, fix, "cannot send a DNS query, or any other UDP");
    else if (is_inet && act->is_tcp && act->error == EACCES)
        report(act, "grant network:host:NAME, network:bind:PORT or network:localhost:*",
               "cannot open a TCP socket: no network is granted");
    else if (act->family == AF_INET6 && act->is_tcp && act->error == EAFNOSUPPORT &&
             boundary->guarded)
        report(act, "use 127.0.0.1; most programs fall back to it by themselves",
               "cannot open an IPv6 socket");
    else if (act->family == AF_UNIX && act->error == EACCES)
        report(act, "use Linux 7.1 or later, which can judge them by path",
               "cannot open this kind of Unix socket here");
    else if (is_inet && act->error == EPERM)
        report(act, NULL, "cannot open a raw or ICMP socket: no capability allows that");
}

static bool reaches_on_loopback(const struct boundary *boundary, uint16_t port)
{
    return ports_has(&boundary->connect_ports, port) ||
           policy_find(boundary->policy, MECHANISM_LOOPBACK) ||
           (boundary->fence.own_listeners && ports_has(&boundary->bind_ports, port));
}

/* Under the guard, a stray connection gets no error: its packets just never arrive. */
static void observe_address(const struct boundary *boundary, const struct act *act)
{
    AUTO_FREE char *port = xformat("%u", act->port);
    struct host host = { .port = act->port };
    AUTO_TEXT struct text place = { 0 };

    address_format(&act->address, host.name);
    host_format(&place, &host, 0);
    bool is_local = address_is_loopback(&act->address) || streq(host.name, "0.0.0.0");
    if (boundary->direct && !act->is_tcp) { /* a stand-in for UDP */
        if (act->kind == ACT_SEND ? act->error == ENETUNREACH : act->port && act->error == EPERM)
            report(act,
                   act->port == DNS_PORT ? "grant network:host:NAME" : "grant network:connect:*",
                   "cannot use UDP at %s: the broker carries only TCP", place.data);
    } else if (boundary->direct && act->kind != ACT_BIND) {
        if (act->error == EACCES && !boundary->broker_port) /* The broker reports its own. */
            report_request(boundary, act, "connect to", place.data, "network:host:", place.data);
    } else if (act->kind == ACT_BIND) {
        if (act->error == EACCES && !act->is_udp)
            report_request(
                boundary, act, "listen on", place.data,
                act->port ? "network:bind:" : "network:localhost:", act->port ? port : "*");
    } else if (act->is_udp) {
        if (act->error == EACCES)
            report(act, "grant network:connect:*", "cannot send UDP to %s: only DNS may use UDP",
                   place.data);
    } else if (boundary->guarded && (!is_local || act->port == DNS_PORT)) {
        AUTO_FREE char *fix =
            xformat(PROXY_FIX "; or grant network:connect:%s, for every host", port);

        report(act, fix, "cannot connect to %s directly", place.data);
    } else if (boundary->guarded ? !reaches_on_loopback(boundary, act->port)
                                 : act->error == EACCES) {
        report_request(boundary, act, "connect to", place.data, "network:connect:", port);
    }
}

static void observe_call(const struct boundary *boundary, const struct act *act)
{
    bool is_debug = act->kind == ACT_DEBUG;
    AUTO_FREE char *call = xformat("%s()", act->name);

    if (act->error == (is_debug ? EPERM : ENOSYS))
        report_request(boundary, act, "call", call,
                       is_debug ? "system:debug:" : "system:ipc:", "*");
}

void denials_observe(const struct boundary *boundary, const struct act *act)
{
    bool has_address = act->kind == ACT_CONNECT || act->kind == ACT_SEND || act->kind == ACT_BIND;

    if (act->kind == ACT_FORK) {
        if (act->error == EPERM && boundary->policy->sandbox.forbids_subprocess)
            report(act, "remove subprocess: false from sandbox", "cannot start a process");
    } else if (act->kind == ACT_FORBIDDEN) {
        if (act->error == EPERM)
            report(act, NULL, "cannot call %s(): no capability allows that", act->name);
    } else if (act->kind == ACT_DEBUG || act->kind == ACT_IPC) {
        observe_call(boundary, act);
    } else if (act->kind == ACT_SOCKET) {
        observe_socket(boundary, act);
    } else if (has_address && (act->family == AF_INET || act->family == AF_INET6)) {
        observe_address(boundary, act);
    } else if (has_address && act->family == AF_UNIX && !act->path) {
        if (act->error == EPERM)
            report(act, NULL, "cannot connect to an abstract socket outside the sandbox");
    } else if (act->kind != ACT_NONE && act->kind != ACT_LISTEN && (act->path || !has_address)) {
        observe_path(boundary, act);
    }
}
