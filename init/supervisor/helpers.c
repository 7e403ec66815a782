#include "init/supervisor/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "init/ipc/bus_config.h"
#include "init/ipc/helper_table.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"
#include "init/os/sockets.h"
#include "init/plan/command.h"
#include "init/plan/secrets.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/denials.h"
#include "init/supervisor/services.h"
#include "init/supervisor/watchers.h"

#define USED_MAX 4096

struct helper_service {
    struct service service; /* first, so that its callbacks can find the rest */
    int config, channel, far_channel;
    int memory; /* a file that outlasts each start, or -1 */
    ev_io notes;
};

static struct helper_service helpers[HELPER_COUNT];
static int counters = -1;
static const struct app *apps;
static size_t app_count;
static struct strings used;

static void become_helper(const struct service *service)
{
    const struct helper_service *helper = (const struct helper_service *)service;
    sigset_t finish;

    if (fcntl(counters, F_SETFD, 0) < 0 ||
        (helper->memory >= 0 && fcntl(helper->memory, F_SETFD, 0) < 0) ||
        (audit_file() >= 0 && fcntl(audit_file(), F_SETFD, 0) < 0))
        return;
    for (size_t i = 0; i < service->listener_count; i++)
        if (fcntl(service->listeners[i], F_SETFD, 0) < 0)
            return;
    sigemptyset(&finish);
    sigaddset(&finish, SIGNAL_FINISH);
    signal(SIGNAL_FINISH, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &finish, NULL);
    helper_exec(service->name, helper->config, helper->far_channel, (char *[]){ NULL });
}

static void withdraw_questions(const struct service *service)
{
    approvals_withdraw(((const struct helper_service *)service)->channel, EVERY_TICKET);
}

static void answer_broker(int channel, uint64_t ticket, size_t app, enum note_kind answer)
{
    struct note note = { .kind = answer, .app = (uint32_t)app, .ticket = ticket };

    message_send(channel, &note, sizeof(note), -1);
}

/* Returns whether there was one. */
static bool read_note(const struct helper_service *helper)
{
    struct note note;
    ssize_t n = recv(helper->channel, &note, sizeof(note), MSG_DONTWAIT);

    if (n != sizeof(note) || note.app >= app_count)
        return n > 0;
    note.text[sizeof(note.text) - 1] = '\0';
    if (note.kind == NOTE_ASK)
        approvals_ask(note.app, note.text, helper->channel, note.ticket, answer_broker, true);
    else if (note.kind == NOTE_WITHDRAW)
        approvals_withdraw(helper->channel, note.ticket);
    else if (note.kind == NOTE_GRANTED)
        approvals_granted(helper->channel, note.ticket);
    else if (note.kind == NOTE_ALLOWED || note.kind == NOTE_REFUSED)
        watchers_tell(note.kind == NOTE_ALLOWED ? WATCH_ALLOWED : WATCH_DENIED, apps[note.app].name,
                      0, "%s", note.text);
    else if (note.kind == NOTE_DENIED)
        denials_add(note.app, note.text);
    else if (note.kind == NOTE_USED && used.count < USED_MAX && !strings_has(&used, note.text))
        strings_add(&used, note.text);
    return true;
}

static void on_note(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    must_watch(events, "the broker's channel");
    read_note(watcher->data);
}

static void add_listener(enum helper_id id, int fd)
{
    struct service *service = &helpers[id].service;

    if (fd >= 0)
        *APPEND(service->listeners, service->listener_count) = fd;
}

static struct helper_config common_config(const struct runtime *runtime, enum helper_id id)
{
    const struct plan *plan = runtime->plan;
    uid_t uid = helper_types[id].uid;
    struct helper_config config = {
        .counters = counters,
        .abi = plan->abi,
        .identity = plan->privileged ? identity_new(uid, uid) : identity_current(),
    };

    helper_config_take_log(&config, plan->settings->quiet);
    EACH_INSTANCE (instance, runtime) {
        const struct boundary *boundary = &instance->boundary;

        *APPEND(config.apps, config.app_count) =
            (struct helper_app){ boundary->identity.uid, boundary->fence.ttl, boundary->policy,
                                 policy_needs_broker(boundary->policy) };
    }
    return config;
}

/* Each start of the helper reads this. */
static void configure(enum helper_id id, coder *fields, struct helper_config *config)
{
    helpers[id].config = must_succeed(config_write(fields, config), "make a memory file");
    free(config->identity.groups);
    free(config->apps);
}

static void add(enum helper_id id)
{
    struct helper_service *helper = &helpers[id];
    int ends[2];

    if (counters < 0)
        counters =
            must_succeed(memory_file("counters", &(struct counters){ 0 }, sizeof(struct counters)),
                         "make a memory file");
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "make a socket pair");
    *helper = (struct helper_service){
        .service = { .name = helper_types[id].name,
                     .is_helper = true,
                     .restart = RESTART_ALWAYS,
                     .become = become_helper,
                     .exited = withdraw_questions,
                     .finish_signal = SIGNAL_FINISH },
        .config = -1,
        .memory = -1,
        .channel = ends[0],
        .far_channel = ends[1],
        .notes.data = helper,
    };
    services_add(&helper->service);
}

static void add_bus(const struct runtime *runtime, const struct listeners *listeners)
{
    add(HELPER_BUS);
    add_listener(HELPER_BUS, listeners->bus);

    struct bus_config config = { .common = common_config(runtime, HELPER_BUS),
                                 .listener = listeners->bus };
    EACH_APP (app, runtime->plan)
        *APPEND(config.sdks, config.sdk_count) = command_sdk(app);
    configure(HELPER_BUS, bus_config_coder, &config.common);
    free(config.sdks);
}

static void add_broker(struct ev_loop *loop, const struct runtime *runtime,
                       const struct listeners *listeners, bool has_operator)
{
    const struct plan *plan = runtime->plan;
    struct helper_service *helper = &helpers[HELPER_BROKER];
    bool is_command = plan->kind & (RUN_CONTAINED | RUN_UNCONFINED);
    bool has_secrets = plan->app_count > 1 || plan->apps->boundary.policy->sandbox.credential_count;

    add(HELPER_BROKER);
    add_listener(HELPER_BROKER, listeners->egress);
    add_listener(HELPER_BROKER, listeners->github);
    add_listener(HELPER_BROKER, listeners->dns);
    if (plan->dns_socket)
        helper->memory = must_succeed(memory_file("addresses", "", 0), "make a memory file");

    AUTO_STRINGS struct strings tokens = { 0 };
    EACH_APP (app, plan)
        strings_add(&tokens, app->boundary.dns_token ? app->boundary.dns_token : "");

    struct broker_config config = {
        .common = common_config(runtime, HELPER_BROKER),
        .listener = listeners->egress,
        .github_listener = listeners->github,
        .credentials = plan->secrets->credentials,
        .credentials_count = plan->app_count,
        .egress = plan->egress,
        .ca_key = plan->secrets->ca_key,
        .ca_certificate = plan->ca_certificate,
        .serves_containers = plan->kind == RUN_SERVE_EGRESS,
        .served_policy = plan->apps->boundary.policy,
        .identifies_callers = is_command || (plan->kind == RUN_BOOT && has_secrets),
        .can_ask = has_operator && plan->kind == RUN_BOOT,
        .notes_denied = is_command || (has_operator && plan->kind == RUN_BOOT),
        .notes_used = plan->kind == RUN_LEARN,
        .traces_denials = plan->settings->trace,
        .direct = { plan->dns_socket, helper->memory, (char *)plan->address_pool, listeners->dns,
                    tokens },
    };
    configure(HELPER_BROKER, broker_config_coder, &config.common);
    ev_io_init(&helper->notes, on_note, helper->channel, EV_READ);
    ev_io_start(loop, &helper->notes);
    if (plan->egress.upstream && audit_is_on_stderr())
        log_from(BROKER_NAME, "chaining allowed CONNECTs through upstream proxy");
}

static void add_relay(const struct runtime *runtime, const struct listeners *listeners)
{
    const char *remote = runtime->plan->remote_broker;
    struct stat status;

    add(HELPER_RELAY);
    for (size_t i = 0; i < listeners->route_count; i++)
        add_listener(HELPER_RELAY, listeners->routes[i].listener);

    struct relay_config config = {
        .common = common_config(runtime, HELPER_RELAY),
        .routes = listeners->routes,
        .route_count = listeners->route_count,
        .dns = { .listener = -1 },
    };
    if (remote && listeners->dns >= 0) {
        add_listener(HELPER_RELAY, listeners->dns);
        config.dns = (struct relay_route){ .listener = listeners->dns, .remote = (char *)remote };
        config.dns_token = runtime->plan->apps->boundary.dns_token;
    }
    if (remote && stat(remote, &status) == 0)
        identity_join(&config.common.identity, status.st_gid);
    configure(HELPER_RELAY, relay_config_coder, &config.common);
}

void helpers_start(struct ev_loop *loop, const struct runtime *runtime,
                   const struct listeners *listeners, bool has_operator)
{
    const struct plan *plan = runtime->plan;

    apps = plan->apps;
    app_count = plan->app_count;
    if (listeners->bus >= 0)
        add_bus(runtime, listeners);
    if (listeners->egress >= 0)
        add_broker(loop, runtime, listeners, has_operator);
    if (listeners->route_count)
        add_relay(runtime, listeners);
    secrets_forget(plan);

    /* Init notices no client while it waits for daemons or starts further apps. */
    if (plan->kind == RUN_SERVE_EGRESS || plan->daemons.count || plan->app_count > 1)
        services_launch_all();
    else
        services_launch_soon();
}

/* The old value may still be echoed, as by a server that lists its keys. */
static void rotate(struct app_credentials *credentials, const struct app *app,
                   const struct strings *fresh, struct strings *changed)
{
    for (size_t i = 0; i < credentials->values.count; i++) {
        const char *name = app->boundary.policy->sandbox.credentials[i].name;
        const char *value = env_get(fresh, name);

        if (credentials->previous.count == i)
            strings_add(&credentials->previous, "");
        if (!value || streq(value, credentials->values.items[i]))
            continue;
        string_wipe(&credentials->previous.items[i]);
        credentials->previous.items[i] = credentials->values.items[i];
        credentials->values.items[i] = xstrdup(value);
        strings_adopt(changed, xformat("%s of %s", name, app->name));
    }
}

/* Init keeps the real values nowhere but in the broker's configuration, so it starts from that. */
static int rewrite_broker_config(const struct runtime *runtime, struct reload *reload)
{
    AUTO_CLOSE int copy = memory_file("configuration", "", 0);
    struct broker_config config = { 0 };
    int file = -EPROTO;

    /* The broker may be reading that file, and shares its offset with us. */
    if (copy < 0 || sendfile(copy, helpers[HELPER_BROKER].config, &(off_t){ 0 }, INT32_MAX) < 0)
        return copy < 0 ? copy : -errno;
    if (!config_read(copy, broker_config_coder, &config)) {
        for (size_t i = 0; i < app_count; i++) {
            policy_free(config.common.apps[i].policy);
            config.common.apps[i].policy = runtime->instances[i].boundary.policy;
            if (reload)
                rotate(&config.credentials[i], &apps[i], &reload->entries[i], &reload->changed);
        }
        config.notes_decisions = watchers_count() > 0;
        file = config_write(broker_config_coder, &config);
        for (size_t i = 0; i < app_count; i++)
            config.common.apps[i].policy = NULL;
    }
    codec_free(broker_config_coder, &config);
    return file;
}

/* It is sent even while no broker runs, or the next would end on an older one from the channel. */
int helpers_update_broker(const struct runtime *runtime, struct reload *reload)
{
    struct helper_service *helper = &helpers[HELPER_BROKER];

    if (!helper->service.name)
        return 0;
    AUTO_CLOSE int file = rewrite_broker_config(runtime, reload);
    int r = file < 0 ? file
                     : message_send(helper->channel, &(struct note){ .kind = NOTE_CONFIGURE },
                                    sizeof(struct note), file);
    if (r < 0)
        return r;
    close(helper->config);
    helper->config = take_fd(&file);
    return 0;
}

void helpers_read_notes(void)
{
    while (ev_is_active(&helpers[HELPER_BROKER].notes) && read_note(&helpers[HELPER_BROKER]))
        continue;
}

const struct strings *helpers_used(void)
{
    return &used;
}

void helpers_count(struct counters *out)
{
    if (counters < 0 || pread(counters, out, sizeof(*out), 0) != sizeof(*out))
        *out = (struct counters){ 0 };
}
