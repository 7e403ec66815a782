#include "init/supervisor/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "init/confine/boundary_json.h"
#include "init/confine/landlock.h"
#include "init/ipc/control.h"
#include "init/ipc/remote_boot.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/readable.h"
#include "init/log/refuse.h"
#include "init/os/memory.h"
#include "init/os/sockets.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/denials.h"
#include "init/supervisor/grants.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/metrics.h"
#include "init/supervisor/status.h"
#include "init/supervisor/watchdog.h"
#include "init/supervisor/watchers.h"
#include "policy/decide.h"
#include "policy/util/file.h"

#define CLIENTS_MAX  128
#define COMMAND_MAX  (4 * FILE_SIZE_MAX)
#define ACCEPT_PAUSE 0.1

struct client {
    ev_io io; /* inactive when the slot is free */
    pid_t pid;
    bool is_trusted;
    bool is_waiting; /* for an approval, or for events */
};

static struct {
    const struct supervisor *supervisor;
    ev_io listener;
    ev_timer pause;
    struct client *clients;
    size_t next_slot;
    bool trusts_root;
    int token_fd;
    uint8_t token[CONTROL_TOKEN_SIZE];
} control = { .token_fd = -1 };

/* One authenticated request. */
struct call {
    struct client *client;
    const struct control_request *request;
    size_t app;
    int file; /* or -1 */
};

static void hang_up(struct client *client)
{
    ev_io_stop(control.supervisor->loop, &client->io);
    approvals_withdraw(client->io.fd, EVERY_TICKET);
    if (watchers_remove(client->io.fd) && watchers_count() == 0)
        helpers_update_broker(control.supervisor->runtime, NULL);
    close(client->io.fd);
}

/* The body goes as a file, so init never waits for a client to read. */
static void send_reply(int fd, bool ok, const char *body)
{
    AUTO_CLOSE int file = memory_file("reply", body, strlen(body));

    if (file >= 0)
        message_send(fd, &(struct control_reply){ ok }, sizeof(struct control_reply), file);
}

static void reply(int fd, bool ok, const char *body)
{
    send_reply(fd, ok, body);
    shutdown(fd, SHUT_RDWR);
}

static void reply_with_app(int fd, size_t index, bool with_env)
{
    const struct instance *app = &control.supervisor->runtime->instances[index];
    struct text body = { 0 };
    struct json json = { .out = &body };

    json_open_map(&json, NULL);
    codec_write(&json, "boundary", boundary_coder, &app->boundary);
    json_exact(&json, "rpcSocket", app->rpc_socket);
    json_exact(&json, "busSocket", control.supervisor->runtime->plan->bus_socket);
    json_number(&json, "deniedSoFar", (int64_t)denials_count());
    approvals_write_always(&json, "approved", index);
    if (with_env)
        json_exact_strings(&json, "env", &app->env);
    json_close(&json);
    reply(fd, true, body.data);
    text_wipe(&body);
}

static void answer_exec(int fd, uint64_t ticket, size_t app, enum note_kind answer)
{
    (void)ticket;
    if (control.supervisor->children[app].expired)
        reply(fd, false, "the app's sandbox.ttl has run out");
    else if (answer == NOTE_APPROVED)
        reply_with_app(fd, app, true);
    else
        reply(fd, false,
              answer == NOTE_REJECTED ? "the operator rejected this command"
                                      : "nobody approved this command in time");
}

/* `parts` is the file of CONTROL_EXEC. */
static void record_exec(const char *app, const struct text *parts, enum effect effect)
{
    const char *part = text_string(parts), *end = part + parts->length;
    AUTO_STRINGS struct strings names = { 0 };
    struct event event;
    struct json *json = audit_begin(&event, "exec_requested", app);

    json_bytes(json, "command", part, strnlen(part, NOTE_TEXT_MAX));
    json_string(json, "effect", effect_names[effect]);
    for (size_t i = 0; (part += strlen(part) + 1) < end; i++) {
        if (i > 0)
            strings_add(&names, part);
        else if (*part)
            json_string(json, "cwd", part);
    }
    if (names.count)
        json_strings(json, "env", &names);
    event.is_exempt = true;
    audit_end(&event);
}

static void handle_exec(const struct call *call)
{
    struct client *client = call->client;
    size_t index = call->app;
    const struct app *app = &control.supervisor->runtime->plan->apps[index];
    AUTO_TEXT struct text command = { 0 }, refusal = { 0 };

    if (fd_read_all(call->file, COMMAND_MAX, &command) < 0 ||
        control.supervisor->children[index].expired) {
        reply(client->io.fd, false,
              "the command is too long, or the app's sandbox.ttl has run out");
        return;
    }
    struct verdict verdict =
        decide_subject(app->boundary.policy, SUBJECT_EXEC_COMMAND, text_string(&command));
    record_exec(app->name, &command, verdict.effect);
    watchdog_add_command(index, client->pid);
    if (verdict.effect == EFFECT_ALLOW) {
        reply_with_app(client->io.fd, index, true);
    } else if (verdict.effect == EFFECT_ASK) {
        AUTO_FREE char *request = xformat("exec_command: %s", text_string(&command));

        client->is_waiting = true;
        approvals_ask(index, request, client->io.fd, 0, answer_exec, false);
    } else {
        rule_explain(&refusal, verdict.rule);
        reply(client->io.fd, false, refusal.data);
    }
}

static void handle_exec_exited(const struct call *call)
{
    const char *app = control.supervisor->runtime->plan->apps[call->app].name;
    struct event event;

    json_number(audit_begin(&event, "exec_exited", app), "exitCode", (uint8_t)call->request->id);
    event.is_exempt = true;
    audit_end(&event);
    reply(call->client->io.fd, true, "{}");
}

static void reply_no_such_app(int fd, const char *name)
{
    AUTO_TEXT struct text reason = { 0 };

    text_printf(&reason, "no app named %s is in this container; it has:", name);
    EACH_APP (app, control.supervisor->runtime->plan)
        text_printf(&reason, " %s", app->name);
    reply(fd, false, reason.data);
}

static void handle_describe(const struct call *call)
{
    reply_with_app(call->client->io.fd, call->app, false);
}

static void write_status(struct json *json, const struct call *call)
{
    (void)call;
    status_write(json, control.supervisor);
}

static void write_metrics(struct json *json, const struct call *call)
{
    AUTO_TEXT struct text metrics = { 0 };

    (void)call;
    metrics_write(&metrics, control.supervisor);
    json_string(json, NULL, metrics.data);
}

static void write_policy(struct json *json, const struct call *call)
{
    const struct runtime *runtime = control.supervisor->runtime;
    struct remote_state state = { runtime->instances[call->app].boundary.policy,
                                  runtime->plan->egress.upstream != NULL };

    codec_write(json, NULL, remote_state_coder, &state);
}

static void write_pending(struct json *json, const struct call *call)
{
    (void)call;
    approvals_write(json);
}

static void write_denied(struct json *json, const struct call *call)
{
    AUTO_STRINGS struct strings denied = { 0 };

    helpers_read_notes();
    denials_list(&denied, call->app, call->request->id);
    json_exact_strings(json, NULL, &denied);
}

static void write_killed(struct json *json, const struct call *call)
{
    codec_write(json, NULL, kills_coder, watchdog_kills_below((pid_t)call->request->id));
}

static void handle_answer(const struct call *call)
{
    uint32_t verb = call->request->verb;
    AUTO_TEXT struct text body = { 0 };
    bool ok = approvals_answer(call->request->id, verb != CONTROL_REJECT,
                               verb == CONTROL_APPROVE_ALWAYS, &(struct json){ .out = &body });

    reply(call->client->io.fd, ok, ok ? body.data : "no request with that id is waiting");
}

static void handle_grant(const struct call *call)
{
    AUTO_TEXT struct text capability = { 0 }, refusal = { 0 };
    bool ok = false;

    if (fd_read_all(call->file, NOTE_TEXT_MAX, &capability) < 0)
        text_puts(&refusal, "the capability is too long");
    else if (call->request->verb == CONTROL_REVOKE)
        ok = grants_revoke(call->app, text_string(&capability), &refusal);
    else
        ok = grants_add(call->app, text_string(&capability), (double)call->request->id / 1000,
                        &refusal);
    reply(call->client->io.fd, ok, ok ? "{}" : refusal.data);
}

static void handle_reload(const struct call *call)
{
    const struct runtime *runtime = control.supervisor->runtime;
    CLEANUP(reload_free) struct reload reload = { 0 };
    AUTO_TEXT struct text body = { 0 };
    struct event event;
    int r = 0;

    if (secrets_reload(&reload, runtime) && (r = helpers_update_broker(runtime, &reload)) < 0)
        text_printf(&reload.refusal, "cannot tell the broker: %s", strerror(-r));
    bool ok = reload.refusal.length == 0;
    struct json *json = audit_begin(&event, ok ? "secrets_reloaded" : "reload_refused", NULL);
    if (ok) {
        json_strings(json, "changed", &reload.changed);
        json_strings(&(struct json){ .out = &body }, NULL, &reload.changed);
    } else {
        json_string(json, "reason", reload.refusal.data);
        text_printf(&body, "nothing has changed: %s", reload.refusal.data);
    }
    readable_start_over();
    audit_end(&event);
    for (size_t i = 0; ok && i < reload.changed.count; i++)
        watchers_tell(WATCH_CHANGED, INIT_NAME, 0, "reloaded %s", reload.changed.items[i]);
    reply(call->client->io.fd, ok, body.data);
}

static void handle_watch(const struct call *call)
{
    struct client *client = call->client;

    client->is_waiting = watchers_add(client->io.fd);
    if (client->is_waiting)
        helpers_update_broker(control.supervisor->runtime, NULL);
    const char *body =
        control.supervisor->runtime->plan->remote_broker ? "{\"brokerIsRemote\":true}" : "{}";
    send_reply(client->io.fd, client->is_waiting,
               client->is_waiting ? body : "too many others are watching");
}

/* All that the operator can ask. A row either replies for itself, or writes the reply's body. */
static const struct {
    void (*handle)(const struct call *);
    void (*write)(struct json *, const struct call *);
    bool is_brokers; /* It means nothing where the broker is outside. */
} verbs[CONTROL_VERB_COUNT] = {
    [CONTROL_STATUS] = { .write = write_status },
    [CONTROL_METRICS] = { .write = write_metrics },
    [CONTROL_POLICY] = { .write = write_policy },
    [CONTROL_DESCRIBE] = { .handle = handle_describe },
    [CONTROL_EXEC] = { .handle = handle_exec },
    [CONTROL_EXEC_EXITED] = { .handle = handle_exec_exited },
    [CONTROL_PENDING] = { .write = write_pending },
    [CONTROL_APPROVE] = { .handle = handle_answer },
    [CONTROL_APPROVE_ALWAYS] = { .handle = handle_answer },
    [CONTROL_REJECT] = { .handle = handle_answer },
    [CONTROL_DENIED] = { .write = write_denied },
    [CONTROL_KILLED] = { .write = write_killed },
    [CONTROL_GRANT] = { .handle = handle_grant, .is_brokers = true },
    [CONTROL_REVOKE] = { .handle = handle_grant, .is_brokers = true },
    [CONTROL_RELOAD] = { .handle = handle_reload, .is_brokers = true },
    [CONTROL_WATCH] = { .handle = handle_watch },
};

static void handle(struct client *client, const struct control_request *request, int file)
{
    const struct plan *plan = control.supervisor->runtime->plan;
    const struct app *app = request->app[0] ? plan_find_app(plan, request->app) : plan->apps;
    AUTO_TEXT struct text body = { 0 };

    if (!app) {
        reply_no_such_app(client->io.fd, request->app);
        return;
    }
    if (plan->kind == RUN_SERVE_EGRESS && !control_verb_needs_no_app(request->verb)) {
        reply(client->io.fd, false, "--serve-egress runs no app");
        return;
    }
    if (plan->remote_broker && verbs[request->verb].is_brokers) {
        reply(client->io.fd, false,
              "this container's broker is outside it; run this where --serve-egress runs");
        return;
    }
    struct call call = { client, request, (size_t)(app - plan->apps), file };
    if (verbs[request->verb].handle) {
        verbs[request->verb].handle(&call);
        return;
    }
    verbs[request->verb].write(&(struct json){ .out = &body }, &call);
    reply(client->io.fd, true, body.data);
}

static bool shows_token(const struct control_request *request)
{
    uint8_t difference = control.token_fd < 0;

    for (size_t i = 0; i < CONTROL_TOKEN_SIZE; i++)
        difference |= request->token[i] ^ control.token[i];
    return difference == 0;
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct client *client = watcher->data;
    struct control_request request;
    AUTO_CLOSE int file = -1;
    ssize_t n = message_receive(watcher->fd, &request, sizeof(request), &file);

    (void)loop, (void)events;
    if (n == -EAGAIN)
        return;
    bool was_waiting = client->is_waiting;
    if (!was_waiting && n > 0 && control_request_valid(&request, (size_t)n) &&
        (client->is_trusted || shows_token(&request))) {
        client->is_trusted = true;
        handle(client, &request, file);
    }
    if (was_waiting || !client->is_waiting)
        hang_up(client);
}

/* Idle strangers must not lock the operator out, so their slots are reused in turn. */
static struct client *free_slot(void)
{
    for (size_t i = 0; i < CLIENTS_MAX; i++)
        if (!ev_is_active(&control.clients[i].io))
            return &control.clients[i];
    for (size_t i = 0; i < CLIENTS_MAX; i++) {
        struct client *client = &control.clients[control.next_slot++ % CLIENTS_MAX];

        if (!client->is_trusted) {
            hang_up(client);
            return client;
        }
    }
    return NULL;
}

static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    AUTO_CLOSE int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct ucred peer;

    if ((events & EV_ERROR) || (fd < 0 && errno != EAGAIN)) {
        ev_io_stop(loop, watcher);
        ev_timer_again(loop, &control.pause);
    }

    /* A pid of 0 is a process of another container that shares our network. */
    if (fd < 0 || unix_peer(fd, &peer) < 0 || peer.pid == 0)
        return;
    bool is_trusted = peer.uid == 0 && control.trusts_root;
    if (!is_trusted && (control.token_fd < 0 || peer.uid != geteuid()))
        return;
    if (!control.clients)
        control.clients = xalloc(CLIENTS_MAX * sizeof(*control.clients));
    struct client *client = free_slot();
    struct control_greeting greeting = { is_trusted ? -1 : control.token_fd };
    if (!client || message_send(fd, &greeting, sizeof(greeting), -1) < 0)
        return;
    *client = (struct client){ .io.data = client, .pid = peer.pid, .is_trusted = is_trusted };
    ev_io_init(&client->io, on_request, take_fd(&fd), EV_READ);
    ev_io_start(loop, &client->io);
}

static void on_pause_over(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    ev_timer_stop(loop, watcher);
    ev_io_start(loop, &control.listener);
}

bool control_open(const struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->runtime->plan;
    bool serves_egress = plan->kind == RUN_SERVE_EGRESS;
    AUTO_FREE char *name = control_socket_name(serves_egress);
    int fd = unix_listen(name, SOCK_SEQPACKET);

    if (fd == -EADDRINUSE && serves_egress) {
        log_info("another --serve-egress runs here, so --grant and its like will reach that one");
        return false;
    }
    if (fd == -EADDRINUSE)
        refuse("to run a command under its policy, use agent-init --exec -- COMMAND",
               "another agent-init has booted here already");
    control.supervisor = supervisor;
    grants_open(supervisor->loop, supervisor->runtime);
    ev_io_init(&control.listener, on_connection, must_succeed(fd, "open the control socket"),
               EV_READ);
    ev_timer_init(&control.pause, on_pause_over, 0, ACCEPT_PAUSE);
    ev_io_start(control.supervisor->loop, &control.listener);

    control.trusts_root = plan->apps[0].boundary.identity.uid != 0;
    if (plan->privileged)
        return control.trusts_root;
    if (plan->abi < ABI_FILES) {
        must(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "make init's memory private");
        return control.trusts_root;
    }
    must_succeed(random_bytes(control.token, sizeof(control.token)), "get random numbers");
    control.token_fd = must_succeed(memory_file("token", control.token, sizeof(control.token)),
                                    "make a memory file");
    return true;
}
