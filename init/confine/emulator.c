#include "init/confine/emulator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "init/confine/socket_call.h"
#include "init/os/filter.h"
#include "init/os/process.h"
#include "init/os/tmpfile.h"

#define TMPFILE_FLAGS (O_RDWR | O_TMPFILE | O_EXCL)
#define TYPE_BITS     0xf

unsigned emulator_refusing_filters(const struct boundary *boundary)
{
    bool debugs = policy_find(boundary->policy, MECHANISM_DEBUG);

    /* Landlock keeps a debugger to its own domain, but only a uid keeps prlimit() from others. */
    return (debugs ? 0 : FILTER_BIT(DEBUG)) |
           (debugs && boundary->identity.is_own ? 0 : FILTER_BIT(LIMITS)) |
           (policy_find(boundary->policy, MECHANISM_IPC) ? 0 : FILTER_BIT(IPC)) |
           (boundary_denies_unix_sockets(boundary) ? FILTER_BIT(UNIX) : 0);
}

static bool names_a_socket(const struct boundary *boundary)
{
    for (size_t i = 0; i < boundary->grant_count; i++)
        if (boundary->grants[i].was_socket)
            return true;
    return false;
}

/* Whoever traps a refusal must forbid other listeners. With direct connections that would keep a
 * nested agent-init from having its guard, so it is done only for a socket that was asked for. */
unsigned emulator_traps(const struct boundary *boundary)
{
    bool serves_sockets = boundary_denies_unix_sockets(boundary);

    /* A file guard makes the file of tmpfile() too, and is faster if no call has to pass us. */
    if (boundary_has_file_guard(boundary) && !boundary->guarded && !serves_sockets &&
        !policy_find(boundary->policy, MECHANISM_DEBUG))
        return 0;
    if (boundary->containment == CONTAIN_BY_POLICY ||
        (network_is_direct(boundary->network) && !(serves_sockets && names_a_socket(boundary))))
        return FILTER_BIT(TRAP_TMPFILE);
    return FILTER_BIT(TRAP_TMPFILE) | emulator_refusing_filters(boundary) |
           (serves_sockets ? FILTER_BIT(TRAP_UNIX) : 0) |
           (boundary_find(boundary, "/dev/shm", ACCESS_WRITE | ACCESS_PRIVATE)
                ? 0
                : FILTER_BIT(TRAP_SHM));
}

void emulator_ask_to_yield(void)
{
    syscall(SYS_openat, AT_FDCWD, NULL, TMPFILE_FLAGS, 0);
}

static enum trap_result answer(const struct socket_call *caller, long result)
{
    notify_answer(caller->listener, caller->call->id, result);
    return TRAP_TAKEN;
}

static enum trap_result refuse_call(struct emulator *emulator, const struct socket_call *caller,
                                    enum refusal refusal, int error)
{
    emulator->refusals |= refusal;
    return answer(caller, -error);
}

/* Closes `fd`, which may be a negative errno. */
static enum trap_result answer_with_fd(const struct socket_call *caller, int fd,
                                       bool closes_on_exec)
{
    int r = fd;

    if (fd >= 0) {
        r = notify_return_fd(caller->listener, caller->call->id, fd, -1, closes_on_exec);
        close(fd);
    }
    return r < 0 ? answer(caller, r) : TRAP_TAKEN;
}

/* The file can never have a name, so it is no way into /tmp. We may be confined ourselves. */
static enum trap_result supply_tmpfile(const struct socket_call *caller, int flags)
{
    uid_t owner = caller->identity->uid;
    int fd = tmpfile_open("/tmp", owner);
    const char *ours = getenv("TMPDIR");

    if (fd < 0 && ours)
        fd = tmpfile_open(ours, owner);
    return answer_with_fd(caller, fd, flags & O_CLOEXEC);
}

static enum trap_result on_open(struct emulator *emulator, struct socket_call *caller,
                                uint64_t path, int flags)
{
    bool is_tmpfile = (flags & (TMPFILE_FLAGS | O_ACCMODE)) == TMPFILE_FLAGS;
    bool is_watched = (emulator->traps & FILTER_BIT(TRAP_SHM)) && (flags & O_EXCL);
    char start[sizeof("/dev/shm/")] = "";

    if (!is_tmpfile && !is_watched)
        return TRAP_UNKNOWN;
    if (is_tmpfile && !path && emulator->traps == FILTER_BIT(TRAP_TMPFILE) &&
        emulator->sharers->handler_count == 1)
        return TRAP_YIELD;

    /* A process that hides its memory most likely means /tmp too. */
    int r = socket_call_read(caller, path, start, is_tmpfile ? sizeof("/tmp") : sizeof(start) - 1);
    if (is_tmpfile && path && (r < 0 || streq(start, "/tmp")))
        return supply_tmpfile(caller, flags);
    if (is_watched && streq(start, "/dev/shm/"))
        emulator->refusals |= REFUSED_SHARED_MEMORY;
    return TRAP_HARMLESS;
}

/* The caller, what it has started, and what started it, short of us. */
static enum trap_result on_prlimit(struct emulator *emulator, const struct socket_call *caller,
                                   pid_t target)
{
    pid_t process = (pid_t)process_status((pid_t)caller->call->pid, "Tgid", 10);
    bool is_file_guard = boundary_has_file_guard(emulator->boundary) &&
                         process_status(target, "PPid", 10) == getpid();
    bool is_own = process_is_within(target, process) ||
                  (process_is_within(process, target) && !process_is_within(getpid(), target) &&
                   !is_file_guard);

    if (!is_own)
        return answer(caller, -EPERM);
    if (!policy_find(emulator->boundary->policy, MECHANISM_DEBUG))
        return refuse_call(emulator, caller, REFUSED_DEBUG, EPERM);
    return TRAP_HARMLESS;
}

static enum trap_result on_socket(const struct socket_call *caller, int type)
{
    int kind = type & TYPE_BITS;

    if (kind != SOCK_STREAM && kind != SOCK_SEQPACKET)
        return answer(caller, -EACCES);
    return answer_with_fd(caller, own_sockets_blank(type), type & SOCK_CLOEXEC);
}

/* 0 if the descriptor is no Unix socket. None but these two kinds can be made. */
static int unix_type(const struct socket_call *caller, int number)
{
    AUTO_FREE char *path = xformat("/proc/%u/fd/%d", caller->call->pid, number);
    char protocol[16] = "";

    getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    return streq(protocol, "UNIX-STREAM") ? SOCK_STREAM
           : streq(protocol, "UNIX")      ? SOCK_SEQPACKET
                                          : 0;
}

static enum trap_result on_address(struct emulator *emulator, struct socket_call *caller,
                                   int number, uint64_t address, socklen_t length)
{
    struct unix_call call = { .thread = (pid_t)caller->call->pid, .length = length };
    struct own_sockets *sockets = &emulator->sockets;

    call.type = unix_type(caller, number);
    if (!call.type || length > sizeof(call.address) ||
        socket_call_read(caller, address, &call.address, length) < 0 ||
        call.address.sun_family != AF_UNIX)
        return TRAP_HARMLESS;

    int flags = socket_call_flags(caller);
    if (flags < 0)
        return answer(caller, flags);
    call.type |= flags & O_NONBLOCK ? SOCK_NONBLOCK : 0;
    int r = caller->call->data.nr == SYS_bind ? own_sockets_bind(sockets, &call)
                                              : own_sockets_connect(sockets, &call);
    AUTO_CLOSE int fd = r < 0 ? -1 : r;
    if (fd >= 0)
        r = notify_install_fd(caller->listener, caller->call->id, fd, number, flags & O_CLOEXEC);
    return answer(caller, r < 0 ? r : 0);
}

static enum trap_result on_unix_call(struct emulator *emulator, struct socket_call *caller)
{
    const __u64 *arguments = caller->call->data.args;

    if (!(emulator->traps & FILTER_BIT(TRAP_UNIX)))
        return TRAP_UNKNOWN;
    switch (caller->call->data.nr) {
    case SYS_socket:
        return (int)arguments[0] == AF_UNIX ? on_socket(caller, (int)arguments[1]) : TRAP_UNKNOWN;
    case SYS_socketpair:
        return answer(caller, -EACCES);
    case SYS_listen: /* It has listened since bind(), and must go on bearing our pid. */
        return unix_type(caller, (int)arguments[0]) ? answer(caller, 0) : TRAP_HARMLESS;
    default:
        return on_address(emulator, caller, (int)arguments[0], arguments[1],
                          (socklen_t)arguments[2]);
    }
}

static enum trap_result handle(void *context, int listener, const struct seccomp_notif *call)
{
    struct emulator *emulator = context;
    AUTO_SOCKET_CALL struct socket_call caller = { listener, call, &emulator->boundary->identity,
                                                   .memory = -1 };
    const __u64 *arguments = call->data.args;

    switch (call->data.nr) {
#ifdef SYS_open
    case SYS_open:
        return on_open(emulator, &caller, arguments[0], (int)arguments[1]);
#endif
    case SYS_openat:
        return on_open(emulator, &caller, arguments[1], (int)arguments[2]);
    case SYS_prlimit64:
        return on_prlimit(emulator, &caller, (pid_t)arguments[0]);
    case SYS_ptrace:
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
    case SYS_pidfd_getfd:
    case SYS_kcmp:
        return refuse_call(emulator, &caller, REFUSED_DEBUG, EPERM);
    case SYS_shmget: /* The rest of their family get the answer that unknown calls do. */
    case SYS_semget:
    case SYS_msgget:
    case SYS_mq_open:
        return refuse_call(emulator, &caller, REFUSED_IPC, ENOSYS);
    case SYS_socket:
    case SYS_socketpair:
    case SYS_bind:
    case SYS_connect:
    case SYS_listen:
        return on_unix_call(emulator, &caller);
    default:
        return TRAP_UNKNOWN;
    }
}

void emulator_start(struct emulator *emulator, struct traps *traps, const struct boundary *boundary)
{
    emulator->boundary = boundary;
    emulator->sharers = traps;
    emulator->traps = boundary->traps;
    emulator->sockets.boundary = boundary;
    traps_add(traps, handle, emulator);
}
