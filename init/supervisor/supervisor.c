#include "init/supervisor/supervisor.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/loop.h"
#include "init/os/relocate.h"
#include "init/supervisor/descendants.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/output.h"
#include "init/supervisor/services.h"
#include "init/supervisor/signals.h"
#include "init/supervisor/terminal.h"
#include "init/supervisor/watchdog.h"

/* How often, while stopping, we look for processes whose end sends us no signal. */
#define SWEEP_INTERVAL 0.01

/* After KILL, a process can still be stuck in the kernel. */
#define KILL_PATIENCE 5.0

/* Without /proc, the apps' process groups are all that we know. Returns whether there was anyone.
 */
static bool signal_tree(const struct supervisor *supervisor, int signal, uid_t uid)
{
    int r = descendants_signal(signal, uid);
    bool found = r > 0;

    for (size_t i = 0; r < 0 && i < supervisor->runtime->plan->app_count; i++) {
        const struct child *child = &supervisor->children[i];

        if (child->pid && (uid == ANY_USER || uid == child->instance->boundary.identity.uid))
            found |= kill(-child->pid, signal) == 0 || kill(child->pid, signal) == 0;
    }
    return found;
}

void supervisor_abandon(struct supervisor *supervisor)
{
    if (supervisor->loop) {
        signal_tree(supervisor, SIGKILL, ANY_USER);
        descendants_kill();
    }
    terminal_release();
}

static void begin_stop(struct supervisor *supervisor)
{
    if (supervisor->stopping)
        return;
    supervisor->stopping = true;
    services_stop_restarting();
    supervisor->kill_after = ev_now(supervisor->loop) + supervisor->runtime->plan->settings->grace;
    signal_tree(supervisor, SIGTERM, ANY_USER);
    ev_timer_again(supervisor->loop, &supervisor->sweep);
}

static bool any_app_runs(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->runtime->plan->app_count; i++)
        if (supervisor->children[i].pid)
            return true;
    return false;
}

static void on_app_exit(struct supervisor *supervisor, struct child *child, int status)
{
    struct event event;

    /* `berth test` takes the last line for the app's. */
    if (child == supervisor->children && supervisor->runtime->plan->site.like_berth)
        audit_leave_stderr();
    child->pid = 0;
    child->exit_code = child->expired ? EXIT_TIMED_OUT : exit_code_of(status);
    if (status != 0)
        kills_look();
    json_number(audit_begin(&event, "app_exited", child->instance->app->name), "exitCode",
                child->exit_code);
    audit_end(&event);
    if (child == supervisor->children) {
        supervisor->exit_code = child->exit_code;
        begin_stop(supervisor);
    } else if (!supervisor->stopping) {
        log_warning(NULL, "the app \"%s\" exited with status %d; the others carry on",
                    child->instance->app->name, child->exit_code);
    }
}

static void on_app_status(struct supervisor *supervisor, struct child *child, int status)
{
    if (!child->pid)
        return;
    if (!WIFSTOPPED(status))
        on_app_exit(supervisor, child, status);
    else if (child == supervisor->children && !supervisor->stopping)
        terminal_on_stop(child->pid, WSTOPSIG(status));
}

static void hear_file_guard(struct supervisor *supervisor, struct child *child)
{
    int status;

    while (file_guard_read(&child->file_guard, supervisor->loop, &status))
        on_app_status(supervisor, child, status);
}

static void on_file_guard_exit(struct supervisor *supervisor, struct child *child, int status)
{
    file_guard_on_exit(&child->file_guard, status);
    hear_file_guard(supervisor, child);
    if (!child->pid)
        return;
    if (!supervisor->stopping && !child->expired)
        log_warning(NULL, "the file guard ended with status %d, so \"%s\" is killed",
                    exit_code_of(status), child->instance->app->name);

    /* Either it is our child now, or the guard has reaped it and not lived to tell. */
    if (waitid(P_PID, (id_t)child->pid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0)
        kill(child->pid, SIGKILL);
    else
        on_app_exit(supervisor, child, status);
}

static void on_exit_of(struct supervisor *supervisor, pid_t pid, int status)
{
    for (size_t i = 0; i < supervisor->runtime->plan->app_count; i++) {
        struct child *child = &supervisor->children[i];

        if (child->pid == pid)
            on_app_status(supervisor, child, status);
        else if (child->file_guard.pid != pid)
            continue;
        else if (WIFSTOPPED(status))
            kill(pid, SIGCONT);
        else
            on_file_guard_exit(supervisor, child, status);
        return;
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        kills_look();
    if (!WIFSTOPPED(status))
        services_on_exit(pid, status);
}

/* SIGCHLDs merge, so each is a cue to collect all there is. */
static void reap(struct supervisor *supervisor)
{
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0)
        on_exit_of(supervisor, pid, status);
    bool has_children = pid == 0;
    if (!supervisor->stopping || any_app_runs(supervisor))
        return;
    services_finish();

    /* What `docker exec` started is in our namespace, but is not our child. */
    bool has_guests = getpid() == 1 && supervisor->sweeps == 0 && kill(-1, 0) == 0;
    if (!has_children && !has_guests)
        ev_break(supervisor->loop, EVBREAK_ALL);
}

static void on_file_guard_note(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);

    must_watch(events, "the file guard");
    hear_file_guard(supervisor, watcher->data);
    reap(supervisor);
}

static void watch_file_guards(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->runtime->plan->app_count; i++) {
        struct file_guard *guard = &supervisor->children[i].file_guard;

        if (!guard->pid)
            continue;
        ev_set_cb(&guard->notes, on_file_guard_note);
        guard->notes.data = &supervisor->children[i];
        ev_io_start(supervisor->loop, &guard->notes);
    }
}

static void on_sweep(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);

    (void)watcher, (void)events;
    if (ev_now(loop) >= supervisor->kill_after) {
        signal_tree(supervisor, SIGKILL, ANY_USER);
        if (++supervisor->sweeps > KILL_PATIENCE / SWEEP_INTERVAL) {
            log_warning(NULL, "leaving behind a process that SIGKILL did not end");
            ev_break(loop, EVBREAK_ALL);
        }
    }
    reap(supervisor);
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);

    (void)watcher, (void)events;
    if (supervisor->stopping)
        return;
    supervisor->timed_out = true;
    if (!supervisor->runtime->plan->settings->json) {
        AUTO_FREE char *limit = format_duration(supervisor->runtime->plan->settings->timeout);

        log_warning(NULL, "timed out after %s", limit);
    }
    begin_stop(supervisor);
}

/* Fires at the limit, and again when the grace is over. */
static void on_ttl(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);
    struct child *child = watcher->data;
    bool first_time = !child->expired;

    (void)events;
    if (supervisor->stopping)
        return;
    child->expired = true;
    if (first_time)
        log_warning(NULL, "stopping \"%s\": its sandbox.ttl has run out",
                    child->instance->app->name);
    if (child == supervisor->children) {
        begin_stop(supervisor);
        return;
    }
    bool signalled = signal_tree(supervisor, first_time ? SIGTERM : SIGKILL,
                                 child->instance->app->boundary.identity.uid);
    if (signalled) {
        ev_timer_set(watcher,
                     first_time ? supervisor->runtime->plan->settings->grace : SWEEP_INTERVAL, 0);
        ev_timer_start(loop, watcher);
    }
}

static void on_keeper_gone(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);

    must_watch(events, "the caller's process");
    ev_io_stop(loop, watcher);
    supervisor->told_to_stop = true;
    begin_stop(supervisor);
    supervisor->kill_after = 0;
    signal_tree(supervisor, SIGKILL, ANY_USER);
}

static void handle_signal(struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
    const struct plan *plan = supervisor->runtime->plan;
    int signal = (int)info->ssi_signo;

    /* Our writes raise SIGPIPE, and a command in the keeper's group has had the terminal's. */
    if (signal == SIGCHLD || signal == SIGTTIN || signal == SIGTTOU ||
        (pid_t)info->ssi_pid == getpid() ||
        (supervisor->keeper.fd >= 0 && info->ssi_code == SI_KERNEL))
        return;
    if (signal == SIGTERM ||
        (signal == SIGINT && (plan->multi_app || plan->kind == RUN_SERVE_EGRESS))) {
        supervisor->told_to_stop = true;
        begin_stop(supervisor);
        return;
    }
    for (size_t i = 0; i < plan->app_count; i++)
        if (supervisor->children[i].pid)
            kill(supervisor->children[i].pid, signal);
}

static void on_signals(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct supervisor *supervisor = ev_userdata(loop);
    struct signalfd_siginfo infos[8];
    ssize_t n = read(watcher->fd, infos, sizeof(infos));

    must_watch(events, "signals");
    for (ssize_t i = 0; i < n / (ssize_t)sizeof(*infos); i++)
        handle_signal(supervisor, &infos[i]);
    if (ev_is_active(&supervisor->sweep) || !supervisor->stopping)
        reap(supervisor);
    else if (supervisor->told_to_stop)
        ev_break(loop, EVBREAK_ALL); /* Only output was left. */
}

void supervisor_init(struct supervisor *supervisor, const struct runtime *runtime, int keeper)
{
    supervisor->runtime = runtime;
    supervisor->children = xalloc(runtime->plan->app_count * sizeof(*supervisor->children));
    for (size_t i = 0; i < runtime->plan->app_count; i++)
        supervisor->children[i].instance = &runtime->instances[i];
    if (getpid() != 1)
        must(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "become a subreaper");

    /* Unlike epoll, select() lets a trapped call wake us on its own core, before a signal can
     * interrupt it. Unlike poll(), it works however low the limit on descriptors has been set. */
    supervisor->loop = loop_new(EVBACKEND_SELECT, refuse_for_loop);
    ev_set_userdata(supervisor->loop, supervisor);
    ev_io_init(&supervisor->signals, on_signals, signals_open(), EV_READ);
    ev_io_init(&supervisor->keeper, on_keeper_gone, keeper, EV_READ);
    ev_timer_init(&supervisor->sweep, on_sweep, 0, SWEEP_INTERVAL);
    services_open(supervisor->loop);
}

static void start_timers(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->runtime->plan;

    ev_now_update(supervisor->loop);
    ev_timer_init(&supervisor->deadline, on_deadline, plan->settings->timeout, 0);
    if (plan->settings->timeout > 0)
        ev_timer_start(supervisor->loop, &supervisor->deadline);
    for (size_t i = 0; i < plan->app_count && (plan->kind & (RUN_BOOT | RUN_CONTAINED)); i++) {
        struct child *child = &supervisor->children[i];
        double ttl = child->instance->app->boundary.policy->sandbox.ttl;

        ev_timer_init(&child->ttl, on_ttl, ttl, 0);
        child->ttl.data = child;
        if (ttl > 0)
            ev_timer_start(supervisor->loop, &child->ttl);
    }
}

void supervisor_run(struct supervisor *supervisor)
{
    struct ev_loop *loop = supervisor->loop;

    signals_check_interrupt();
    unrelocate_openssl();
    kills_open(loop, supervisor->runtime);
    if (supervisor->runtime->plan->kind != RUN_SERVE_EGRESS)
        spawn_apps(loop, supervisor->runtime, supervisor->children);
    if (supervisor->keeper.fd >= 0) {
        /* Out of the command's group, so that a KILL to that group leaves us to end the rest. */
        setpgid(0, 0);
        ev_io_start(loop, &supervisor->keeper);
    }
    watch_file_guards(supervisor);
    start_timers(supervisor);
    watchdog_start(loop, supervisor->runtime);
    ev_io_start(loop, &supervisor->signals);
    log_attach(loop);
    ev_run(loop, 0);

    ev_timer_stop(loop, &supervisor->sweep);
    helpers_read_notes();
    while (output_drain() && !supervisor->told_to_stop)
        ev_run(loop, EVRUN_ONCE);
    log_attach(NULL);
    terminal_release();
    if (supervisor->timed_out)
        supervisor->exit_code = EXIT_TIMED_OUT;
}
