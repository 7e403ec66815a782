#include "init/helpers/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "init/confine/fence.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/loop.h"
#include "init/os/process.h"
#include "init/os/sockets.h"

#ifdef SANITIZED
#include <sanitizer/lsan_interface.h>
#include <sys/ptrace.h>
#endif

#define ACCEPTS_AT_ONCE 16
#define ACCEPT_PAUSE    0.1
#define FINISH_PATIENCE 0.5

struct listener {
    ev_io ready;
    ev_timer pause;
    void (*adopt)(void *context, int fd);
    void *context;
};

static struct helper self;
static const struct helper_ops *self_ops;
static pid_t init_pid;

static void on_accept(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct listener *listener = watcher->data;

    must_watch(events, "a listener");
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0) {
            listener->adopt(listener->context, fd);
            continue;
        }
        /* Out of descriptors, the listener would stay readable and the loop would spin. */
        if (errno != EAGAIN && errno != ECONNABORTED) {
            ev_io_stop(loop, watcher);
            ev_timer_again(loop, &listener->pause);
        }
        return;
    }
}

static void on_pause_over(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct listener *listener = watcher->data;

    (void)events;
    ev_timer_stop(loop, watcher);
    ev_io_start(loop, &listener->ready);
}

void helper_listen(struct helper *helper, int fd, void (*adopt)(void *context, int fd),
                   void *context)
{
    struct listener *listener = xalloc(sizeof(*listener));

    listener->adopt = adopt;
    listener->context = context;
    ev_io_init(&listener->ready, on_accept, fd, EV_READ);
    ev_timer_init(&listener->pause, on_pause_over, 0, ACCEPT_PAUSE);
    listener->ready.data = listener->pause.data = listener;
    ev_io_start(helper->loop, &listener->ready);
}

void helper_allow_path(const struct helper *helper, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd >= 0)
        must_succeed(landlock_allow_fd(&helper->ruleset, fd, rights), "add a Landlock rule");
}

bool helper_is_foreign_app(const struct helper *helper, int client)
{
    int ttl = fence_ttl_of_peer(client);

    for (size_t i = 0; i < helper->config->app_count; i++)
        if (helper->config->apps[i].fence_ttl == ttl)
            return false;
    return ttl < 0 || ttl > helper->usual_ttl;
}

/* A bad configuration changes nothing. */
static void reconfigure(int file)
{
    struct helper_config *unused = xalloc(self_ops->config_size), *fresh = unused;
    const char *fault = config_read(file, self_ops->config_coder, fresh);

    if (fault || fresh->app_count != self.config->app_count) {
        log_warning(NULL, "%s keeps its configuration: %s is missing or wrong in the new one",
                    helper_types[self_ops->id].name, fault ? fault : "apps");
    } else {
        unused = (struct helper_config *)self.config;
        self.config = fresh;
        if (self_ops->reconfigure)
            self_ops->reconfigure(&self);
    }
    codec_free(self_ops->config_coder, unused);
    free(unused);
}

static void take_note(struct ev_loop *loop)
{
    AUTO_CLOSE int file = -1;
    struct note note;
    ssize_t n = message_receive(HELPER_CHANNEL, &note, sizeof(note), &file);

    if (n == sizeof(note) && note.kind == NOTE_CONFIGURE)
        reconfigure(file);
    else if (n == sizeof(note) && self_ops->on_note)
        self_ops->on_note(&note);
    else if (n == 0 || (n < 0 && n != -EAGAIN))
        ev_break(loop, EVBREAK_ALL);
}

/* No client is served between two configurations, since the first is then already out of date. The
 * channel blocks, so only a peek can say that it is empty. */
static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    must_watch(events, "the channel to init");
    do
        take_note(loop);
    while (recv(watcher->fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) > 0);
}

/* Init's TERM is meant for the apps, which may need us while they shut down. */
static void on_signal(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct signalfd_siginfo info;

    must_watch(events, "signals");
    if (read(watcher->fd, &info, sizeof(info)) == sizeof(info) &&
        (info.ssi_signo == SIGNAL_FINISH || (pid_t)info.ssi_pid != init_pid))
        ev_break(loop, EVBREAK_ALL);
}

static void on_round(struct ev_loop *loop, ev_check *watcher, int events)
{
    (void)events;
    *(bool *)watcher->data = ev_pending_count(loop) > 0;
}

/* Passes on what has already arrived, such as an app's last words. */
static void finish(struct ev_loop *loop)
{
    ev_tstamp deadline = ev_now(loop) + FINISH_PATIENCE;
    bool busy = true;
    ev_check round = { .data = &busy };

    ev_check_init(&round, on_round);
    ev_set_priority(&round, EV_MAXPRI);
    ev_check_start(loop, &round);
    while (busy && ev_now(loop) < deadline)
        ev_run(loop, EVRUN_NOWAIT);
    if (self_ops->stop)
        self_ops->stop();
    log_drain();
}

static void load(void)
{
    struct helper_config *config = xalloc(self_ops->config_size);
    const char *fault = config_read(HELPER_CONFIG, self_ops->config_coder, config);

    if (fault)
        refuse("leave this flag to agent-init itself",
               "a service was started with no configuration, or with no %s in it", fault);
    close(HELPER_CONFIG);
    self.config = config;
    helper_config_open_log(config);
    self.counters = mmap(NULL, sizeof(struct counters), PROT_READ | PROT_WRITE, MAP_SHARED,
                         config->counters, 0);
    must(self.counters == MAP_FAILED ? -1 : 0, "start a service");
    close(config->counters);
    self.loop = loop_new(EVBACKEND_EPOLL, refuse_for_loop);
    if (self_ops->id != HELPER_BUS)
        self.usual_ttl = must_succeed(fence_usual_ttl(), "start a service");
    must_succeed(landlock_create(&self.ruleset, config->abi,
                                 FS_READ | FS_WRITE | FS_EXECUTE | FS_RESOLVE_UNIX,
                                 self_ops->handled_net),
                 "make a service's Landlock rules");
}

static void confine_self(void)
{
    process_raise_file_limit();
    must_succeed(identity_assume(&self.config->identity), "give up a service's privileges");
#ifdef SANITIZED /* The sanitizers make calls of their own, and trace us to look for leaks. */
    helper_allow_path(&self, "/proc/self/exe", FS_READ_FILE);
    helper_allow_path(&self, "/proc", FS_READ);
    must_succeed(landlock_enforce(&self.ruleset), "enforce a service's Landlock rules");
    close_fd(&self.ruleset.fd);
#else
    must(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "make a service's memory private");
    must_succeed(landlock_enforce(&self.ruleset), "enforce a service's Landlock rules");
    close_fd(&self.ruleset.fd);
    must_succeed(filter_load(helper_types[self_ops->id].filter), "load a service's seccomp filter");
#endif
}

void helper_run(const struct helper_ops *ops)
{
    ev_io channel = { 0 }, signals = { 0 };
    sigset_t stops;

    prctl(PR_SET_NAME, helper_types[ops->id].name, 0, 0, 0);
    init_pid = getppid();
    self_ops = ops;
    load();
    ops->start(&self);

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGNAL_FINISH);
    ev_io_init(&signals, on_signal, must(signalfd(-1, &stops, SFD_NONBLOCK), "watch signals"),
               EV_READ);
    ev_io_init(&channel, on_channel, HELPER_CHANNEL, EV_READ);
    confine_self();

    sigprocmask(SIG_BLOCK, &stops, NULL);
    log_attach(self.loop);
    ev_io_start(self.loop, &signals);
    ev_set_priority(&channel, EV_MAXPRI); /* A new configuration comes before the next client. */
    ev_io_start(self.loop, &channel);
    ev_run(self.loop, 0);
    ev_io_stop(self.loop, &channel);
    finish(self.loop);
#ifdef SANITIZED
    /* The check traces us, which a sandbox around us would refuse. */
    if (ptrace(PTRACE_CONT, getpid(), NULL, NULL) < 0 && errno == ESRCH)
        __lsan_do_leak_check();
#endif
    _exit(0);
}
