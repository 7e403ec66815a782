/* Signals, reaping and shutdown. */
#include "init/supervisor/supervisor.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/loop.h"
#include "init/supervisor/output.h"
#include "init/supervisor/services.h"

/* How often, while stopping, we look for processes whose end sends us no signal. */
#define SWEEP_INTERVAL 0.01

/* After KILL, a process can still be stuck in the kernel. */
#define KILL_PATIENCE 5.0

struct supervisor supervisor = { .keeper = -1 };

static ev_io signals, keeper;
static ev_timer deadline, sweep;
static ev_tstamp kill_after;
static unsigned sweeps; /* since KILL was first sent */
static bool told_to_stop;

/* sigfillset() would leave out those that libc keeps for itself, and the apps' libc is another. */
static sigset_t all_signals(void)
{
    sigset_t set;

    memset(&set, 0xff, sizeof(set));
    return set;
}

void signals_block(void)
{
    sigset_t set = all_signals();

    must(sigprocmask(SIG_SETMASK, &set, NULL), "block signals");
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, exit statuses would be lost. */
}

void signals_reset(void)
{
    sigset_t none;

    /* Ignoring discards one that our own last log line raised, which would kill the program. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void supervisor_abandon(void)
{
    if (supervisor.loop)
        descendants_kill();
    terminal_release();
}

void supervisor_check_interrupt(void)
{
    sigset_t waiting;

    must(sigpending(&waiting), "look for signals");
    if (sigismember(&waiting, SIGTERM) || sigismember(&waiting, SIGINT))
        refuse_with(128 + (sigismember(&waiting, SIGTERM) ? SIGTERM : SIGINT), NULL,
                    "stopped before the app started");
}

static void begin_stop(void)
{
    if (supervisor.stopping)
        return;
    supervisor.stopping = true;
    kill_after = ev_now(supervisor.loop) + supervisor.plan->settings->grace;
    descendants_signal(SIGTERM);
    ev_timer_again(supervisor.loop, &sweep);
}

static bool any_app_runs(void)
{
    for (size_t i = 0; i < supervisor.plan->app_count; i++)
        if (supervisor.children[i].pid)
            return true;
    return false;
}

static void on_app_exit(struct child *child, int status)
{
    struct event event;

    child->pid = 0;
    child->exit_code = child->expired ? EXIT_TIMED_OUT : exit_code_of(status);
    json_number(audit_begin(&event, "app_exited", child->app->name), "exitCode", child->exit_code);
    audit_end(&event);
    if (child == supervisor.children) {
        supervisor.exit_code = child->exit_code;
        begin_stop();
    } else if (!supervisor.stopping) {
        log_warning(NULL, "the app \"%s\" exited with status %d; the others carry on",
                    child->app->name, child->exit_code);
    }
}

static void on_exit_of(pid_t pid, int status)
{
    for (size_t i = 0; i < supervisor.plan->app_count; i++) {
        if (supervisor.children[i].pid != pid)
            continue;
        if (!WIFSTOPPED(status))
            on_app_exit(&supervisor.children[i], status);
        else if (i == 0 && !supervisor.stopping)
            terminal_on_stop(pid, WSTOPSIG(status));
        return;
    }
    if (!WIFSTOPPED(status))
        services_on_exit(pid, status);
}

/* SIGCHLDs merge, so each is a cue to collect all there is. */
static void reap(void)
{
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0)
        on_exit_of(pid, status);
    bool has_children = pid == 0;
    if (!supervisor.stopping || any_app_runs())
        return;
    services_finish();

    /* What `docker exec` started is in our namespace, but is not our child. */
    bool has_guests = getpid() == 1 && sweeps == 0 && kill(-1, 0) == 0;
    if (!has_children && !has_guests)
        ev_break(supervisor.loop, EVBREAK_ALL);
}

static void on_sweep(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)watcher, (void)events;
    if (ev_now(loop) >= kill_after) {
        descendants_signal(SIGKILL);
        if (++sweeps > KILL_PATIENCE / SWEEP_INTERVAL) {
            log_warning(NULL, "leaving behind a process that SIGKILL did not end");
            ev_break(loop, EVBREAK_ALL);
        }
    }
    reap();
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    if (supervisor.stopping)
        return;
    supervisor.timed_out = true;
    if (!supervisor.plan->settings->json) {
        AUTO_FREE char *limit = format_duration(supervisor.plan->settings->timeout);

        log_warning(NULL, "timed out after %s", limit);
    }
    begin_stop();
}

/* Fires at the limit, and again when the grace is over. */
static void on_ttl(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct child *child = watcher->data;
    bool first_time = !child->expired;

    (void)events;
    if (supervisor.stopping)
        return;
    child->expired = true;
    if (first_time)
        log_warning(NULL, "stopping \"%s\": its sandbox.ttl has run out", child->app->name);
    if (child == supervisor.children) {
        begin_stop();
        return;
    }
    size_t signalled =
        descendants_signal_user(first_time ? SIGTERM : SIGKILL, child->app->boundary.identity.uid);
    if (signalled) {
        ev_timer_set(watcher, first_time ? supervisor.plan->settings->grace : SWEEP_INTERVAL, 0);
        ev_timer_start(loop, watcher);
    }
}

static void on_keeper_gone(struct ev_loop *loop, ev_io *watcher, int events)
{
    must_watch(events, "the caller's process");
    ev_io_stop(loop, watcher);
    told_to_stop = true;
    begin_stop();
    kill_after = 0;
    descendants_signal(SIGKILL);
}

static void handle_signal(const struct signalfd_siginfo *info)
{
    const struct plan *plan = supervisor.plan;
    int signal = (int)info->ssi_signo;

    /* Our writes raise SIGPIPE, and a command in the keeper's group has had the terminal's. */
    if (signal == SIGCHLD || signal == SIGTTIN || signal == SIGTTOU ||
        (pid_t)info->ssi_pid == getpid() || (supervisor.keeper >= 0 && info->ssi_code == SI_KERNEL))
        return;
    if (signal == SIGTERM ||
        (signal == SIGINT && (plan->multi_app || plan->kind == RUN_SERVE_EGRESS))) {
        told_to_stop = true;
        begin_stop();
        return;
    }
    for (size_t i = 0; i < plan->app_count; i++)
        if (supervisor.children[i].pid)
            kill(supervisor.children[i].pid, signal);
}

static void on_signals(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct signalfd_siginfo infos[8];
    ssize_t n = read(watcher->fd, infos, sizeof(infos));

    must_watch(events, "signals");
    for (ssize_t i = 0; i < n / (ssize_t)sizeof(*infos); i++)
        handle_signal(&infos[i]);
    if (ev_is_active(&sweep) || !supervisor.stopping)
        reap();
    else if (told_to_stop)
        ev_break(loop, EVBREAK_ALL); /* Only output was left. */
}

void supervisor_init(struct plan *plan)
{
    sigset_t set = all_signals();

    supervisor.plan = plan;
    supervisor.children = xalloc(plan->app_count * sizeof(*supervisor.children));
    for (size_t i = 0; i < plan->app_count; i++)
        supervisor.children[i].app = &plan->apps[i];
    if (getpid() != 1)
        must(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "become a subreaper");
    supervisor.loop = loop_new(refuse_for_loop);
    ev_io_init(&signals, on_signals,
               must(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch signals"), EV_READ);
    ev_timer_init(&sweep, on_sweep, 0, SWEEP_INTERVAL);
}

static void start_timers(void)
{
    const struct plan *plan = supervisor.plan;

    ev_now_update(supervisor.loop);
    ev_timer_init(&deadline, on_deadline, plan->settings->timeout, 0);
    if (plan->settings->timeout > 0)
        ev_timer_start(supervisor.loop, &deadline);
    for (size_t i = 0; i < plan->app_count && plan->kind == RUN_BOOT; i++) {
        struct child *child = &supervisor.children[i];
        double ttl = child->app->boundary.policy->sandbox.ttl;

        ev_timer_init(&child->ttl, on_ttl, ttl, 0);
        child->ttl.data = child;
        if (ttl > 0)
            ev_timer_start(supervisor.loop, &child->ttl);
    }
}

int supervisor_run(void)
{
    struct ev_loop *loop = supervisor.loop;

    supervisor_check_interrupt();
    if (supervisor.plan->kind != RUN_SERVE_EGRESS)
        spawn_apps();
    start_timers();
    ev_io_start(loop, &signals);
    ev_io_init(&keeper, on_keeper_gone, supervisor.keeper, EV_READ);
    if (supervisor.keeper >= 0)
        ev_io_start(loop, &keeper);
    log_attach(loop);
    ev_run(loop, 0);

    ev_timer_stop(loop, &sweep);
    services_read_notes();
    while (output_drain() && !told_to_stop)
        ev_run(loop, EVRUN_ONCE);
    log_attach(NULL);
    terminal_release();
    return supervisor.timed_out ? EXIT_TIMED_OUT : supervisor.exit_code;
}
