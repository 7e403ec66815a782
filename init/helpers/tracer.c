#include "init/helpers/tracer.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/ptrace.h>

#include "init/helpers/act.h"
#include "init/log/log.h"
#include "init/log/refuse.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |      \
     PTRACE_O_TRACEEXEC)

static struct {
    const struct boundary *boundary;
    bool learns;
    bool app_started;   /* Until its exec, the process is still ours, confining itself. */
    struct call *calls; /* that threads are in the middle of */
    size_t call_count;
} tracer;

static long trace(long request, pid_t thread, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, request, thread, address, data);
}

bool tracer_await(int socket)
{
    char go;

    prctl(PR_SET_PTRACER, getppid(), 0, 0, 0); /* Under Yama, lets our parent's children attach. */
    return send(socket, "", 1, MSG_NOSIGNAL) == 1 && read(socket, &go, 1) == 1;
}

static bool take_call(pid_t thread, struct call *out)
{
    for (size_t i = 0; i < tracer.call_count; i++) {
        if (tracer.calls[i].thread == thread) {
            *out = tracer.calls[i];
            tracer.calls[i] = tracer.calls[--tracer.call_count];
            return true;
        }
    }
    return false;
}

static void on_syscall(pid_t thread)
{
    struct ptrace_syscall_info info = { 0 };
    struct call call;
    bool was_inside = take_call(thread, &call);

    if (trace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(info), (uintptr_t)&info) < 0 ||
        !tracer.app_started)
        return;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        call = (struct call){ .thread = thread, .number = info.entry.nr };
        memcpy(call.arguments, info.entry.args, sizeof(call.arguments));
        if (call_kind(&call) != ACT_NONE)
            *APPEND(tracer.calls, tracer.call_count) = call;
        return;
    }
    if (info.op != PTRACE_SYSCALL_INFO_EXIT || !was_inside)
        return;
    call.error = info.exit.is_error ? (int)-info.exit.rval : 0;

    /* Reading a path costs a call for each word, so only what may matter is decoded. */
    if (call_kind(&call) != ACT_CONNECT &&
        (tracer.learns ? call.error != 0 : call.error == 0 || call.error == ENOENT))
        return;
    CLEANUP(act_free) struct act act;
    act_decode(&act, &call);
    (tracer.learns ? usage_observe : denials_observe)(tracer.boundary, &act);
}

static void follow(void)
{
    struct call abandoned;
    pid_t thread;
    int status;

    while ((thread = waitpid(-1, &status, __WALL)) > 0) {
        int signal = WSTOPSIG(status), event = status >> 16;

        if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXEC)
            take_call(thread, &abandoned);
        if (!WIFSTOPPED(status))
            continue;
        tracer.app_started |= event == PTRACE_EVENT_EXEC;
        if (signal == SYSCALL_STOP)
            on_syscall(thread);
        if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
            trace(PTRACE_LISTEN, thread, 0, 0); /* Job control stopped it, and it stays stopped. */
        else
            trace(PTRACE_SYSCALL, thread, 0,
                  event || signal == SYSCALL_STOP ? 0 : (uintptr_t)signal);
    }
}

/* The listeners, guards and control token are not this process's business. */
static void close_all_but(int a, int b, int c)
{
    int highest = a > b ? (a > c ? a : c) : (b > c ? b : c);

    for (int fd = STDIN_FILENO; fd < highest; fd++)
        if (fd != a && fd != b && fd != c)
            close(fd);
    if (syscall(SYS_close_range, highest + 1, UINT_MAX, 0) < 0)
        for (int fd = highest + 1; fd < sysconf(_SC_OPEN_MAX); fd++)
            close(fd);
}

static noreturn void become_tracer(pid_t pid, int socket, int record)
{
    char ready;

    log_forked();
    prctl(PR_SET_NAME, "tracer", 0, 0, 0);
    close_all_but(socket, log_fd(), record);
    if (read(socket, &ready, 1) != 1 || trace(PTRACE_SEIZE, pid, 0, OPTIONS) < 0 ||
        trace(PTRACE_INTERRUPT, pid, 0, 0) < 0) {
        log_error("run it where ptrace is allowed, and under no other tracer",
                  "cannot trace the command: %s", strerror(errno));
        _exit(EXIT_REFUSED);
    }
    if ((!tracer.learns && identity_assume(&tracer.boundary->identity) < 0) ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || write(socket, "", 1) != 1)
        _exit(EXIT_REFUSED);
    close(socket);
    follow();
    _exit(0);
}

void tracer_start(pid_t pid, int socket, const struct boundary *boundary, bool learns)
{
    int record = learns ? usage_open() : -1;

    tracer.boundary = boundary;
    tracer.learns = learns;
    if (must(fork(), "start the tracer") == 0)
        become_tracer(pid, socket, record);
}
