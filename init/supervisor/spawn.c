#include "init/supervisor/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "init/confine/confine.h"
#include "init/confine/guard.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/filter.h"
#include "init/os/process.h"
#include "init/os/sockets.h"
#include "init/supervisor/output.h"
#include "init/supervisor/signals.h"
#include "init/supervisor/stdio.h"
#include "init/supervisor/terminal.h"
#include "init/supervisor/tracing.h"

struct launch {
    struct ev_loop *loop;
    const struct plan *plan;
    struct child *child;
    bool is_first;
    int stdio[3];
    struct confinement confinement;
    pid_t init;
    int tracer; /* the child's socket to its tracer, or -1 */
};

/* From the child. The socket closes without one when exec succeeds. */
struct failure {
    enum {
        FAILED_LIMITS,
        FAILED_STDIO,
        FAILED_TRACER,
        FAILED_CONFINING,
        FAILED_TIE,
        FAILED_EXEC
    } stage;
    int error;
    size_t step; /* of confining */
};

static noreturn void fail(const struct launch *launch, struct failure failure)
{
    message_send(launch->confinement.parent, &failure, sizeof(failure), -1);
    _exit(EXIT_REFUSED);
}

static int take_place(const struct launch *launch)
{
    const struct plan *plan = launch->plan;

    if (plan->kind == RUN_BOOT && launch->is_first) {
        if (setpgid(0, 0) < 0)
            return -1;
        terminal_claim();
    } else if (plan->kind == RUN_BOOT && setsid() < 0) {
        return -1;
    }
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (launch->stdio[fd] != fd && dup2(launch->stdio[fd], fd) < 0)
            return -1;
    return 0;
}

static noreturn void become_app(const struct launch *launch)
{
    const struct instance *instance = launch->child->instance;
    const struct app *app = instance->app;
    static char *no_variables[] = { NULL };
    char **env = instance->env.count ? instance->env.items : no_variables;
    size_t step = 0;
    char go;

    log_forked();
    refuse_then(NULL);
    if (message_receive(launch->confinement.parent, &go, 1, NULL) != 1)
        fail(launch, (struct failure){ FAILED_LIMITS, EPROTO, 0 });
    if (take_place(launch) < 0)
        fail(launch, (struct failure){ FAILED_STDIO, errno, 0 });
    if (launch->tracer >= 0 && !tracing_await(launch->tracer, launch->init))
        fail(launch, (struct failure){ FAILED_TRACER, EPERM, 0 });
    int r = confine(&launch->confinement, &step);
    if (r < 0)
        fail(launch, (struct failure){ FAILED_CONFINING, -r, step });

    /* After the change of uid, which clears it. */
    if ((launch->plan->kind == RUN_BOOT || boundary_has_file_guard(launch->confinement.boundary)) &&
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        fail(launch, (struct failure){ FAILED_TIE, errno, 0 });
    if (launch->plan->kind == RUN_BOOT)
        confine_announce(&instance->boundary);
    signals_reset();
    errno = ENOENT;
    if (app->program)
        execve(app->program, app->command.items, env);
    fail(launch, (struct failure){ FAILED_EXEC, errno, 0 });
}

static noreturn void refuse_exec(const struct instance *instance, int error)
{
    const struct app *app = instance->app;
    const struct boundary *boundary = &instance->boundary;
    const char *name = app->command.items[0], *fix = "check that it is a program for this machine";

    if (error == ENOENT)
        refuse_with(EXIT_NOT_FOUND,
                    app->program ? "install its interpreter or loader"
                                 : "install it, or check PATH",
                    "cannot run %s: not found", name);
    AUTO_FREE char *real = walk_resolve(app->program ? app->program : name);
    if (error == E2BIG)
        fix = "shorten the environment and the secrets: Linux takes 128 KiB in one variable";
    else if (error == EACCES && boundary->policy->sandbox.limits_exec &&
             !boundary_find(boundary, real, ACCESS_EXECUTE))
        fix = "add it to sandbox.exec";
    else if (error == EACCES && !boundary_may_read(boundary, real))
        fix = xformat("grant filesystem:read:%s", real);
    else if (error == EACCES)
        fix = xformat("let uid %u execute %s", boundary->identity.uid, real);
    refuse_with(EXIT_NOT_EXECUTABLE, fix, "cannot run %s: %s", name, strerror(error));
}

static noreturn void refuse_failure(const struct instance *instance, const struct failure *failure)
{
    static const char *const stages[] = {
        [FAILED_LIMITS] = "wait for the app's limits",
        [FAILED_STDIO] = "give the app its process group and stdio",
        [FAILED_TRACER] = "attach the tracer",
        [FAILED_TIE] = "tie the app's life to init's",
    };

    if (failure->stage == FAILED_EXEC)
        refuse_exec(instance, failure->error);
    if (failure->stage == FAILED_CONFINING)
        confine_refuse(&instance->boundary, failure->step, failure->error);
    refuse("run agent-init --doctor", "cannot %s: %s", stages[failure->stage],
           strerror(failure->error));
}

/* The process makes trapped calls before its exec, and the exec may be one. */
static void await_message(struct ev_loop *loop, struct traps *traps, int socket)
{
    struct pollfd ends[] = { { socket, POLLIN, 0 }, { traps->calls.fd, POLLIN, 0 } };

    while (ev_is_active(&traps->calls) && !ends[0].revents)
        if (poll(ends, COUNT_OF(ends), -1) > 0 && ends[1].revents)
            ev_invoke(loop, &traps->calls, EV_READ);
}

static void await_exec(struct ev_loop *loop, struct child *child, int socket)
{
    bool has_guard = false;

    for (;;) {
        struct failure failure;
        int listener;

        await_message(loop, &child->traps, socket);
        ssize_t n = message_receive(socket, &failure, sizeof(failure), &listener);
        if (n == sizeof(failure))
            refuse_failure(child->instance, &failure);
        if (n == 0)
            return;
        must_succeed(n < 0                       ? (int)n
                     : listener < 0 || has_guard ? -EPROTO
                                                 : 0,
                     "hear from the app's process");
        emulator_start(&child->emulator, &child->traps, &child->instance->boundary);
        if (child->instance->boundary.guarded)
            guard_start(&child->traps, loop, &child->instance->boundary);
        if (child->file_guard.pid)
            traps_add(&child->traps, file_guard_pass, &child->file_guard);
        traps_start(&child->traps, loop, listener);
        has_guard = true;
    }
}

/* A terminal's descriptor reads as well as writes, and what is typed is for the first app. */
static int write_only(int fd)
{
    return isatty(fd) ? must(open(fd_name(fd).text, O_WRONLY | O_NOCTTY | O_CLOEXEC),
                             "reopen the terminal")
                      : fd;
}

static void choose_stdio(struct launch *launch)
{
    const struct plan *plan = launch->plan;
    const struct app *app = launch->child->instance->app;
    const struct identity *identity = &app->boundary.identity;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        launch->stdio[fd] = plan->multi_app && fd != STDIN_FILENO ? write_only(fd) : fd;
    output_redirect(launch->stdio);
    if (plan->kind == RUN_LEARN)
        launch->stdio[STDOUT_FILENO] = STDERR_FILENO; /* Ours is for the manifest. */

    /* The write end is never used and never closed: the Python runtime exits at end of input. */
    if (app->holds_stdin) {
        int ends[2];

        must(pipe2(ends, O_CLOEXEC), "make a pipe");
        launch->stdio[STDIN_FILENO] = ends[0];
    }
    if (!identity->is_own || !launch->is_first)
        return;
    if (!plan->multi_app)
        stdio_share(launch->stdio[STDIN_FILENO], identity->gid, S_IRGRP);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        stdio_share(launch->stdio[fd], plan->multi_app ? plan->shared_gid : identity->gid, S_IWGRP);
}

/* The child waits for this. It cannot do it itself, once it has a file guard's Landlock rules. */
static void impose_limits(const struct launch *launch, int socket)
{
    int r = limits_impose(&launch->confinement.boundary->limits, launch->child->pid,
                          launch->plan->kind != RUN_BOOT);

    must_succeed(r, "move the process into the app's cgroup");
    must_succeed(message_send(socket, "", 1, -1), "reach the app's process");
}

static void finish_rules(const struct launch *launch, int ends[2])
{
    ruleset_fill(launch->confinement.ruleset, launch->confinement.boundary, launch->stdio);
    must(write(ends[1], "", 1) < 0 ? -1 : 0, "reach the app's process");
    close(ends[0]);
    close(ends[1]);
}

/* Every rule is made before any app runs, so that none can swap a path under another's. An app that
 * is alone can get on with its other steps meanwhile. */
static void begin_rules(struct launch *launch)
{
    struct confinement *confinement = &launch->confinement;
    const struct boundary *boundary = confinement->boundary;

    if (boundary->containment == CONTAIN_NOTHING)
        return;
    confinement->ruleset = ruleset_create(boundary);
    confinement->awaits_rules = launch->plan->app_count == 1 && !boundary_has_file_guard(boundary);
    if (!confinement->awaits_rules)
        ruleset_fill(confinement->ruleset, boundary, launch->stdio);
    if (boundary_has_file_guard(boundary))
        confinement->outer = ruleset_build_for_guard(boundary, launch->stdio);
}

static void start(struct launch *launch)
{
    struct child *child = launch->child;
    bool traced = launch->plan->settings->trace || launch->plan->kind == RUN_LEARN;
    int report[2], trace[2] = { -1, -1 }, rules[2] = { -1, -1 };

    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, report), "make a socket pair");
    if (traced)
        must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, trace), "make a socket pair");
    if (launch->confinement.awaits_rules)
        must(pipe2(rules, O_CLOEXEC), "make a pipe");
    launch->confinement.parent = report[1];
    launch->confinement.rules_done = rules[0];
    launch->tracer = trace[0];
    launch->init = getpid();
    if (boundary_has_file_guard(launch->confinement.boundary))
        child->pid = file_guard_fork(&child->file_guard, &launch->confinement,
                                     child->instance->app->scratch, launch->plan->settings->quiet);
    else
        child->pid = must(fork(), "start the app's process");
    if (child->pid == 0) {
        close_fd(&trace[1]);
        close_fd(&rules[1]);
        become_app(launch);
    }
    impose_limits(launch, report[0]);
    if (launch->confinement.awaits_rules)
        finish_rules(launch, rules);
    close(report[1]);
    close_fd(&trace[0]);
    child->emulator.sockets.ruleset = launch->confinement.ruleset;
    if (!(child->instance->boundary.traps & FILTER_BIT(TRAP_UNIX)))
        close_fd(&child->emulator.sockets.ruleset.fd);
    close_fd(&launch->confinement.outer.fd);
    if (traced)
        tracing_start(child->pid, trace[1], &child->instance->boundary,
                      launch->plan->kind == RUN_LEARN);
    close_fd(&trace[1]);
    await_exec(launch->loop, child, report[0]);
    close(report[0]);
}

void spawn_apps(struct ev_loop *loop, const struct runtime *runtime, struct child *children)
{
    const struct plan *plan = runtime->plan;
    AUTO_FREE struct launch *launches = xalloc(plan->app_count * sizeof(*launches));

    for (size_t i = 0; i < plan->app_count; i++) {
        struct launch *launch = &launches[i];
        const struct boundary *boundary = &runtime->instances[i].boundary;

        refuse_for(plan->apps[i].name);
        *launch = (struct launch){
            .loop = loop, .plan = plan, .child = &children[i], .is_first = i == 0
        };
        choose_stdio(launch);
        launch->confinement = (struct confinement){
            .boundary = boundary,
            .ruleset.fd = -1,
            .outer.fd = -1,
            .starts_elsewhere = plan->multi_app || plan->kind == RUN_EXEC,
        };
        begin_rules(launch);
        if (!plan->apps[i].program)
            refuse_exec(&runtime->instances[i], ENOENT);
    }
    if (plan->kind == RUN_BOOT)
        terminal_find();
    for (size_t i = 0; i < plan->app_count; i++) {
        refuse_for(plan->apps[i].name);
        start(&launches[i]);
    }
    output_hand_over(plan);
}
