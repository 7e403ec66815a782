/* Runs a command, and makes one system call of one of its processes fail, or sends that process a
 * signal just before the call. strace would do so to the nth call of every process at once, and a
 * parent's fault would then hide its child's.
 *
 * usage: inject ROUTE LOG CALL NTH fail|signal NUMBER COMMAND...
 *
 * ROUTE leads from our own child to the process: "x" passes an exec, and a digit n enters the nth
 * child forked from there. Its calls with the number CALL count from 1 until it executes another
 * program. LOG gets the number of every call, up to the chosen one. Exits as the command does. */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <stdnoreturn.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/util/base.h"

#define TROUBLE    99
#define AT_SYSCALL (SIGTRAP | 0x80)
#define AT_FORK    (SIGTRAP | PTRACE_EVENT_FORK << 8)
#define AT_EXEC    (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define OPTIONS    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC)

#ifdef __aarch64__
#define CALL_NUMBER(registers) (registers).regs[8]
#define CALL_RESULT(registers) (registers).regs[0]
#else
#define CALL_NUMBER(registers) (registers).orig_rax
#define CALL_RESULT(registers) (registers).rax
#endif

static pid_t command, traced;

static void control(long request, pid_t pid, long address, long data)
{
    if (syscall(SYS_ptrace, request, pid, address, data) < 0)
        err(TROUBLE, "ptrace");
}

static noreturn void leave(int status)
{
    exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static noreturn void await_command(void)
{
    int status;

    if (waitpid(command, &status, 0) < 0)
        err(TROUBLE, "waitpid");
    leave(status);
}

/* Lets the traced process run to its next event, and returns which that is. */
static int run_on(long request)
{
    for (int status, signal = 0;; signal = WSTOPSIG(status)) {
        control(request, traced, 0, signal);
        if (waitpid(traced, &status, 0) < 0)
            err(TROUBLE, "waitpid");
        if (!WIFSTOPPED(status) && traced == command)
            leave(status);
        if (!WIFSTOPPED(status))
            await_command();
        if ((WSTOPSIG(status) & ~0x80) == SIGTRAP)
            return status >> 8;
    }
}

/* At a fork: keeps either the parent or the child, and lets the other go. */
static void choose(bool enter_child)
{
    unsigned long child = 0;

    control(PTRACE_GETEVENTMSG, traced, 0, (long)&child);
    waitpid((pid_t)child, NULL, 0);
    control(PTRACE_DETACH, enter_child ? traced : (pid_t)child, 0, 0);
    traced = enter_child ? (pid_t)child : traced;
}

static void follow(const char *route)
{
    for (int forks = 0; *route;) {
        int event = run_on(PTRACE_CONT);
        bool is_step = event == AT_EXEC ? *route == 'x' : *route == '0' + ++forks;

        if (event == AT_FORK)
            choose(is_step);
        forks = is_step ? 0 : forks;
        route += is_step;
    }
    if (route[-1] == 'x')
        run_on(PTRACE_SYSCALL); /* the exec's own return */
}

/* To the start or the end of a call. Returns false if the process has become another program. */
static bool step(void)
{
    int event;

    while ((event = run_on(PTRACE_SYSCALL)) == AT_FORK)
        choose(false);
    return event == AT_SYSCALL;
}

static void transfer(long request, long kind, void *bytes, size_t size)
{
    control(request, traced, kind, (long)&(struct iovec){ bytes, size });
}

static void fail_call(struct user_regs_struct *registers, int error)
{
#ifdef __aarch64__
    transfer(PTRACE_SETREGSET, NT_ARM_SYSTEM_CALL, &(int){ -1 }, sizeof(int));
#else
    CALL_NUMBER(*registers) = UINT64_MAX;
#endif
    CALL_RESULT(*registers) = 0U - (size_t)error;
    transfer(PTRACE_SETREGSET, NT_PRSTATUS, registers, sizeof(*registers));
}

int main(int argc, char **argv)
{
    uint64_t call, nth, number;
    int log = argc > 7 ? open(argv[2], O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

    if (log < 0 || !parse_number(argv[3], INT32_MAX, &call) ||
        !parse_number(argv[4], INT32_MAX, &nth) || !parse_number(argv[6], 255, &number))
        errx(TROUBLE, "usage: inject ROUTE LOG CALL NTH fail|signal NUMBER COMMAND...");
    if ((command = traced = fork()) == 0) {
        control(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        execvp(argv[7], argv + 7);
        err(TROUBLE, "%s", argv[7]);
    }
    waitpid(command, NULL, 0);
    control(PTRACE_SETOPTIONS, command, 0, OPTIONS);
    follow(argv[1]);

    for (uint64_t count = 0; step();) {
        struct user_regs_struct registers = { 0 };

        transfer(PTRACE_GETREGSET, NT_PRSTATUS, &registers, sizeof(registers));
        dprintf(log, "%lld\n", (long long)CALL_NUMBER(registers));
        bool is_chosen = CALL_NUMBER(registers) == call && ++count == nth;
        if (is_chosen && streq(argv[5], "fail"))
            fail_call(&registers, (int)number);
        else if (is_chosen)
            kill(traced, (int)number);
        if (is_chosen || !step())
            break;
    }
    syscall(SYS_ptrace, PTRACE_DETACH, traced, 0, 0); /* It may just have been killed. */
    if (traced != command && number == SIGKILL && streq(argv[5], "signal"))
        waitpid(traced, NULL, 0); /* Its parent hears of that only after we have. */
    await_command();
}
