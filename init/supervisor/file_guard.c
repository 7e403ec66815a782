#include "init/supervisor/file_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/ipc/file_guard_config.h"
#include "init/ipc/helper_table.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "init/supervisor/signals.h"

#define PIPE_SIZE (1 << 20) /* Each of an app's threads can have one call in it: 13,000 in all. */

static void inherit(int fd)
{
    if (fd >= 0)
        must(fcntl(fd, F_SETFD, 0), "start the file guard");
}

static noreturn void become_guard(const struct file_guard_config *config, int channel)
{
    int file = must_succeed(config_write(file_guard_config_coder, config), "make a memory file");

    /* Out of the app's group, which it may signal. */
    setpgid(0, 0);
    inherit(config->common.audit_file);
    inherit(config->ruleset);
    inherit(config->link);
    inherit(config->calls);
    must_succeed(message_send(channel, &config->app_pid, sizeof(pid_t), -1), "reach init");
    helper_exec(FILE_GUARD_NAME, file, channel, (char *[]){ NULL });
    refuse("run agent-init --doctor", "cannot start the file guard: %s", strerror(errno));
}

/* In init's child. Returns only in that one's own child, the app's process. */
static void split(struct file_guard_config *config, struct confinement *confinement, int channel)
{
    int link[2];

    log_forked();
    refuse_then(NULL);
    must_succeed(confine_with_guard(confinement), "confine the file guard");
    must(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "become a subreaper");
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link), "make a socket pair");
    config->link = link[0];
    config->app_pid = must(fork(), "start the app's process");
    if (config->app_pid > 0)
        become_guard(config, channel);
    close(channel); /* or init would not see the guard fail */
    close(link[0]);
    confinement->file_guard = link[1];
}

pid_t file_guard_fork(struct file_guard *guard, struct confinement *confinement,
                      const char *scratch, bool quiet)
{
    const struct boundary *boundary = confinement->boundary;
    int channel[2], calls[2] = { -1, -1 };
    pid_t app = 0;

    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel), "make a socket pair");
    if (confine_traps_reach_init(boundary)) {
        must(pipe2(calls, O_CLOEXEC | O_NONBLOCK), "make a pipe");
        fcntl(calls[1], F_SETPIPE_SZ, PIPE_SIZE);
    }
    struct file_guard_config config = {
        .common = { .counters = -1, .abi = boundary->abi, .identity = boundary->identity },
        .app = boundary->policy->name,
        .scratch = (char *)scratch,
        .protection = boundary->protection,
        .ruleset = confinement->ruleset.fd,
        .handled_rights = (uint32_t)confinement->ruleset.fs,
        .calls = calls[0],
    };
    helper_config_take_log(&config.common, quiet);
    guard->pid = must(fork(), "start the file guard");
    if (guard->pid == 0) {
        split(&config, confinement, channel[1]);
        return 0;
    }
    close(channel[1]);
    close_fd(&calls[0]);
    guard->calls = calls[1];
    ev_io_init(&guard->notes, NULL, channel[0], EV_READ);
    if (recv(channel[0], &app, sizeof(app), 0) != sizeof(app))
        refuse("run agent-init --doctor", "cannot start the file guard");
    return app;
}

/* Init does not look into the call. If the guard is gone or swamped, Landlock judges it. */
enum trap_result file_guard_pass(void *context, int listener, const struct seccomp_notif *call)
{
    struct file_guard *guard = context;

    (void)listener;
    if (!file_guard_takes(call->data.nr))
        return TRAP_UNKNOWN;
    if (write(guard->calls, call, sizeof(*call)) == sizeof(*call))
        return TRAP_TAKEN;
    guard->missed_a_call = true;
    return TRAP_HARMLESS;
}

bool file_guard_read(struct file_guard *guard, struct ev_loop *loop, int *status)
{
    struct file_guard_note note;

    while (ev_is_active(&guard->notes)) {
        ssize_t n = recv(guard->notes.fd, &note, sizeof(note), MSG_DONTWAIT);

        if (n < 0 && errno == EAGAIN)
            break;
        if (n != sizeof(note) || note.is_last)
            ev_io_stop(loop, &guard->notes);
        if (n == sizeof(note) && !note.is_last) {
            *status = note.status;
            return true;
        }
        guard->has_last_status = n == sizeof(note);
        guard->last_status = guard->has_last_status ? note.status : 0;
    }
    if (guard->pid || !guard->has_last_status)
        return false;
    guard->has_last_status = false;
    *status = guard->last_status;
    return true;
}

void file_guard_on_exit(struct file_guard *guard, int status)
{
    guard->pid = 0;
    guard->found_nothing = !guard->missed_a_call && WIFEXITED(status) &&
                           WEXITSTATUS(status) == FILE_GUARD_FOUND_NOTHING;
}

int file_guard_try(const struct boundary *boundary, bool (*act)(void))
{
    static const int no_stdio[] = { -1, -1, -1 };
    struct confinement confinement = {
        .boundary = boundary,
        .ruleset = ruleset_build(boundary, no_stdio),
        .outer = ruleset_build_for_guard(boundary, no_stdio),
        .parent = -1,
    };
    struct file_guard guard = { 0 };
    struct file_guard_note note;
    size_t step;

    signals_block();
    if (file_guard_fork(&guard, &confinement, NULL, true) == 0) {
        /* With no exec, the change of uid would keep our memory shut to the guard. */
        if (confine(&confinement, &step) < 0 || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
            _exit(EXIT_REFUSED);
        _exit(act());
    }
    ssize_t n = recv(guard.notes.fd, &note, sizeof(note), 0);
    waitpid(guard.pid, NULL, 0);
    if (n != sizeof(note) || !WIFEXITED(note.status) || WEXITSTATUS(note.status) > 1)
        return -ECHILD;
    return WEXITSTATUS(note.status);
}
