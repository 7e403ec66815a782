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
#include "init/os/identity.h"
#include "init/os/loop.h"
#include "init/os/sockets.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

#define ACCEPTS_AT_ONCE 16
#define ACCEPT_PAUSE    0.1
#define FINISH_PATIENCE 0.5

static const struct kind {
    const char *name;
    void (*set_up)(struct service *);
    enum filter filter;
    uint64_t handled_net;
} kinds[] = {
    { "context-bus", bus_service, FILTER_BUS, NET_BIND_TCP | NET_CONNECT_TCP },
    { "egress-broker", broker_service, FILTER_BROKER, NET_BIND_TCP },
    { "port-relay", relay_service, FILTER_RELAY, NET_BIND_TCP | NET_CONNECT_TCP },
};

static pid_t init_pid;

static void on_accept(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct listener *listener = watcher->data;

    loop_require(events, "a listener");
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0) {
            listener->adopt(listener, fd);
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

void service_listen(struct service *service, int fd, void (*adopt)(struct listener *, int),
                    const void *context)
{
    struct listener *listener = xalloc(sizeof(*listener));

    listener->adopt = adopt;
    listener->context = context;
    ev_io_init(&listener->ready, on_accept, fd, EV_READ);
    ev_timer_init(&listener->pause, on_pause_over, 0, ACCEPT_PAUSE);
    listener->ready.data = listener->pause.data = listener;
    ev_io_start(service->loop, &listener->ready);
}

void service_allow_path(const struct service *service, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd >= 0)
        must_succeed(landlock_allow_fd(&service->ruleset, fd, rights), "add a Landlock rule");
}

const struct service_app *service_find_app(const struct service *service, uid_t uid)
{
    for (size_t i = 0; i < service->app_count; i++)
        if (service->apps[i].uid == uid)
            return &service->apps[i];
    return NULL;
}

bool service_is_foreign_app(const struct service *service, int client)
{
    int ttl = fence_ttl_of_peer(client);

    for (size_t i = 0; i < service->app_count; i++)
        if (service->apps[i].fence_ttl == ttl)
            return false;
    return ttl < 0 || ttl > service->usual_ttl;
}

bool service_send_note(enum note_kind kind, size_t app, uint64_t ticket, const char *text)
{
    struct note note = { .kind = kind, .app = (uint32_t)app, .ticket = ticket };

    if (strlen(text) >= sizeof(note.text))
        return false;
    memcpy(note.text, text, strlen(text));
    return message_send(SERVICE_CHANNEL, &note, sizeof(note), -1) == 0;
}

static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    const struct service *service = watcher->data;
    struct note note;
    ssize_t n = recv(watcher->fd, &note, sizeof(note), MSG_DONTWAIT);

    loop_require(events, "the channel to init");
    if (n == sizeof(note) && service->on_note)
        service->on_note(&note);
    else if (n == 0 || (n < 0 && errno != EAGAIN))
        ev_break(loop, EVBREAK_ALL);
}

/* Init's TERM is meant for the apps, which may need us while they shut down. */
static void on_signal(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct signalfd_siginfo info;

    loop_require(events, "signals");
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
    log_drain();
}

static void wipe_node(struct node *node)
{
    if (node->text)
        explicit_bzero(node->text, strlen(node->text));
    for (size_t i = 0; i < node->count; i++)
        wipe_node(node->items[i]);
}

static struct node *read_config(void)
{
    AUTO_DIAGS struct diags diags = { 0 };
    struct text source = { 0 };

    lseek(SERVICE_CONFIG, 0, SEEK_SET);
    struct node *config = fd_read_all(SERVICE_CONFIG, SIZE_MAX, &source) < 0
                              ? NULL
                              : node_parse_json(&source, &diags);
    if (!node_string(config, "bootId"))
        refuse("leave this flag to agent-init itself",
               "a service was started with no configuration");
    text_wipe(&source);
    close(SERVICE_CONFIG);
    return config;
}

static void load(struct service *service, const struct kind *kind)
{
    const struct node *config = service->config, *apps = node_get(config, "apps");
    AUTO_CLOSE int counters = (int)node_number(config, "counters");

    log_inherit(node_number(config, "quiet"));
    audit_open(node_string(config, "bootId"), (int)node_number(config, "auditFile"),
               node_number(config, "auditOnStderr"));
    service->counters =
        mmap(NULL, sizeof(struct counters), PROT_READ | PROT_WRITE, MAP_SHARED, counters, 0);
    service->loop = loop_new();
    must(service->counters == MAP_FAILED ? -1 : 0, "start a service");
    if (kind->filter != FILTER_BUS)
        service->usual_ttl = must_succeed(fence_usual_ttl(), "start a service");
    for (size_t i = 0; i < node_count(apps); i++) {
        struct service_app *app = APPEND(service->apps, service->app_count);

        app->uid = (uid_t)node_number(apps->items[i], "uid");
        app->fence_ttl = (int)node_number(apps->items[i], "fenceTtl");
        app->policy = policy_import(node_get(apps->items[i], "policy"));
        must_succeed(app->policy ? 0 : -EINVAL, "pass a policy to a service");
    }
    must_succeed(landlock_create(&service->ruleset, (int)node_number(config, "abi"),
                                 FS_READ | FS_WRITE | FS_EXECUTE | FS_RESOLVE_UNIX,
                                 kind->handled_net),
                 "make a service's Landlock rules");
}

static void confine_service(struct service *service, const struct kind *kind)
{
    struct identity identity = identity_import(node_get(service->config, "identity"));
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    must_succeed(identity_assume(&identity), "give up a service's privileges");
    free(identity.groups);
#ifndef SANITIZED
    must(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "make a service's memory private");
#endif
    must_succeed(landlock_enforce(&service->ruleset), "enforce a service's Landlock rules");
    close_fd(&service->ruleset.fd);
#ifndef SANITIZED /* The sanitizers make calls of their own, not least to report. */
    must_succeed(filter_load(kind->filter), "load a service's seccomp filter");
#else
    (void)kind;
#endif
}

int service_main(const char *name)
{
    static struct service service;
    const struct kind *kind = kinds;
    ev_io channel = { .data = &service }, signals = { 0 };
    sigset_t stops;

    while (kind < kinds + COUNT_OF(kinds) - 1 && !streq(kind->name, name))
        kind++;
    prctl(PR_SET_NAME, kind->name, 0, 0, 0);
    init_pid = getppid();
    service.name = kind->name;
    service.config = read_config();
    load(&service, kind);
    kind->set_up(&service);

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGNAL_FINISH);
    ev_io_init(&signals, on_signal, must(signalfd(-1, &stops, SFD_NONBLOCK), "watch signals"),
               EV_READ);
    ev_io_init(&channel, on_channel, SERVICE_CHANNEL, EV_READ);
    confine_service(&service, kind);
    wipe_node(service.config);
    node_release(&service.config);

    sigprocmask(SIG_BLOCK, &stops, NULL);
    log_attach(service.loop);
    ev_io_start(service.loop, &signals);
    ev_io_start(service.loop, &channel);
    ev_run(service.loop, 0);
    ev_io_stop(service.loop, &channel);
    finish(service.loop);
    _exit(0);
}
