#include "init/helpers/tracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/ptrace.h>

#include "init/confine/boundary_json.h"
#include "init/helpers/act.h"
#include "init/helpers/denials.h"
#include "init/helpers/usage.h"
#include "init/ipc/channel.h"
#include "init/ipc/helper_table.h"
#include "init/ipc/tracer_config.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "policy/util/node_json.h"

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
    if (tracer.learns)
        usage_observe(tracer.boundary, &act);
    else
        denials_observe(tracer.boundary, &act);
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

void tracer_run(void)
{
    static struct boundary boundary;
    struct tracer_config config = { 0 };
    AUTO_DIAGS struct diags ignored = { 0 };
    char ready;

    prctl(PR_SET_NAME, TRACER_NAME, 0, 0, 0);
    log_inherit(false);
    if (config_read(HELPER_CONFIG, tracer_config_coder, &config) ||
        codec_read(node_parse_json(&(struct text){ config.boundary, strlen(config.boundary), 0 },
                                   &ignored),
                   boundary_coder, &boundary))
        refuse("leave this flag to agent-init itself", "the tracer has no configuration");
    tracer.boundary = &boundary;
    tracer.learns = config.usage_file >= 0;
    usage_open(config.usage_file);
    if (read(HELPER_CHANNEL, &ready, 1) != 1 || trace(PTRACE_SEIZE, config.pid, 0, OPTIONS) < 0 ||
        trace(PTRACE_INTERRUPT, config.pid, 0, 0) < 0)
        refuse("run it where ptrace is allowed, and under no other tracer",
               "cannot trace the command: %s", strerror(errno));
    if ((!tracer.learns && identity_assume(&boundary.identity) < 0) ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || write(HELPER_CHANNEL, "", 1) != 1)
        _exit(EXIT_REFUSED);
    close(HELPER_CHANNEL);
    follow();
    _exit(0);
}
