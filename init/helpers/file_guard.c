#include "init/helpers/file_guard.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/confine/review.h"
#include "init/fileguard/calls.h"
#include "init/ipc/channel.h"
#include "init/ipc/file_guard_config.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/filter.h"
#include "init/os/notify.h"
#include "init/os/process.h"
#include "init/os/sockets.h"

static void confine_self(const struct file_guard_config *config)
{
    process_raise_file_limit();
    must_succeed(identity_assume(&config->common.identity), "give up the file guard's privileges");
    must(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "tie the file guard's life to init's");
    must(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "make the file guard's memory private");
#ifndef SANITIZED /* The sanitizers make calls of their own. */
    must_succeed(filter_load(FILTER_FILE_GUARD), "load the file guard's seccomp filter");
#endif
}

/* The listener is -1 if the app's process fails first, and that tells init itself. */
static void prepare(struct file_calls *calls, const struct file_guard_config *config)
{
    struct ruleset ruleset = { .fd = config->ruleset, .fs = config->handled_rights };
    char byte;

    must_succeed(spine_build(&calls->spine, &config->protection, &ruleset),
                 "make the Landlock rules around the protected paths");
    must_succeed(spares_make(&calls->spares, &calls->spine, &ruleset),
                 "make the Landlock rules for new programs");
    close(ruleset.fd);
    message_send(config->link, "", 1, -1);
    message_receive(config->link, &byte, 1, &calls->listener);
    close(config->link);
    notify_prefer_same_core(calls->listener);
}

/* Returns whether any process is left. */
static bool reap(pid_t *app)
{
    struct file_guard_note note = { 0 };
    bool has_news = false;
    pid_t pid;
    int status;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid != *app)
            continue;
        has_news = true;
        note.status = status;
        if (!WIFSTOPPED(status))
            *app = 0;
    }
    note.is_last = pid < 0;
    if (has_news)
        message_send(HELPER_CHANNEL, &note, sizeof(note), -1);
    return !note.is_last;
}

static bool receive(const struct file_guard_config *config, int listener, struct seccomp_notif *out)
{
    if (config->calls < 0)
        return notify_receive(listener, out) == 0;
    return read(config->calls, out, sizeof(*out)) == sizeof(*out);
}

/* Every signal stays blocked: TERM is for the app, which may need us while it shuts down. */
static void serve(struct file_calls *calls, const struct file_guard_config *config, int children)
{
    struct pollfd sources[] = { { config->calls < 0 ? calls->listener : config->calls, POLLIN, 0 },
                                { children, POLLIN, 0 } };
    pid_t app = config->app_pid;

    for (bool goes_on = true; goes_on;) {
        struct seccomp_notif notice;
        struct signalfd_siginfo info;

        if (poll(sources, COUNT_OF(sources), -1) < 0)
            continue;
        if (sources[0].revents && !(sources[0].revents & POLLIN))
            sources[0].fd = -1;
        else if (sources[0].revents && receive(config, calls->listener, &notice))
            file_calls_answer(calls, &notice);
        if (sources[1].revents && read(children, &info, sizeof(info)) > 0)
            goes_on = reap(&app);
    }
}

void file_guard_run(void)
{
    static struct file_guard_config config;
    static struct file_calls calls = { .listener = -1 };
    struct review review = { .since = review_now() };
    const char *fault = config_read(HELPER_CONFIG, file_guard_config_coder, &config);
    sigset_t child_signal;

    if (fault)
        refuse("leave this flag to agent-init itself", "the file guard was given no %s", fault);
    prctl(PR_SET_NAME, FILE_GUARD_NAME, 0, 0, 0);
    helper_config_open_log(&config.common);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    int children = must(signalfd(-1, &child_signal, SFD_NONBLOCK), "watch signals");
    confine_self(&config);

    calls.scratch = config.scratch;
    calls.refusals.app = config.app;
    prepare(&calls, &config);
    serve(&calls, &config, children);
    spares_free(&calls.spares);
    if (!calls.may_have_planted && review_applies(&config.protection))
        review_protected(&review, &config.protection);
    log_drain();
    _exit(calls.may_have_planted || review.count ? FILE_GUARD_CANNOT_TELL
                                                 : FILE_GUARD_FOUND_NOTHING);
}
