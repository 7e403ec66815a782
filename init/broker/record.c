#include "init/broker/record.h"

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/os/sockets.h"
#include "policy/paths.h"

#define LOGGED_MAX        1024
#define WAIT_LOG_INTERVAL 60.0
#define TRACED_MAX        1024

static struct json *begin_event(struct event *event, const struct app *app, const char *name,
                                const struct host *host)
{
    struct json *json = audit_begin_from(event, BROKER_NAME, name, app->policy->name);

    json_string(json, "host", host->name);
    json_number(json, "port", host->port);
    return json;
}

/* For --watch. `head` is NULL for a host, and `denial` if it was allowed. */
static void note_decision(const struct app *app, const struct host *host, const struct head *head,
                          const char *denial)
{
    AUTO_TEXT struct text line = { 0 };

    if (!app->broker->config->notes_decisions)
        return;
    if (head)
        text_printf(&line, "%s ", text_string(&head->method));
    host_format(&line, host, head ? 443 : 0);
    if (head)
        text_add(&line, text_string(&head->target),
                 smaller(strcspn(text_string(&head->target), "?"), LOGGED_MAX));
    if (denial)
        text_printf(&line, ": %s", denial);
    text_cut(&line, smaller(line.length, NOTE_TEXT_MAX - 1));
    record_note(app, denial ? NOTE_REFUSED : NOTE_ALLOWED, 0, line.data);
}

void record_host_allowed(const struct app *app, const struct host *host, bool is_chained)
{
    struct event event;

    json_bool(begin_event(&event, app, "navigate_allowed", host), "viaUpstreamProxy", is_chained);
    audit_end(&event);
    app->usage->hosts_allowed++;
    note_decision(app, host, NULL, NULL);
}

static void audit_host_denied(const struct app *app, const struct host *host, const char *reason,
                              bool has_twin)
{
    struct event event;
    struct json *json = begin_event(&event, app, "navigate_denied", host);

    json_bool(json, "viaUpstreamProxy", false);
    if (reason)
        json_string(json, "reason", reason);
    event.has_twin = has_twin;
    audit_end(&event);
    app->usage->hosts_denied++;
}

void record_host_denied(const struct app *app, const struct host *host, const char *reason)
{
    audit_host_denied(app, host, reason, false);
    note_decision(app, host, NULL, reason ? reason : "it is not granted");
}

void record_host_missing(const struct app *app, const struct host *host, const char *capability)
{
    bool is_local =
        streq(host->name, "localhost") || (host->is_address && address_is_loopback(&host->address));
    AUTO_FREE char *reason = is_local
                                 ? xformat("it is not granted; add %s and network:private:%s, or "
                                           "for the app's own server network:localhost:*",
                                           capability, host->is_address ? host->name : "127.0.0.1")
                                 : xformat("it is not granted; add %s", capability);

    record_host_denied(app, host, reason);
}

static void record_lookup(const struct app *app, const char *name, const struct host *host,
                          const char *reason)
{
    struct event event;
    struct json *json = audit_begin_from(&event, BROKER_NAME, name, app->policy->name);

    json_string(json, "host", host->name);
    json_string(json, "reason", reason);
    audit_end(&event);
}

void record_lookup_denied(const struct app *app, const struct host *host, const struct rule *rule)
{
    struct host on_the_web = *host;
    AUTO_TEXT struct text reason = { 0 };

    on_the_web.port = 443;
    AUTO_FREE char *capability = capability_for_host(&on_the_web);
    if (rule)
        rule_explain(&reason, rule);
    else
        text_printf(&reason, "it is not granted; add %s, with :PORT unless that is 80 or 443",
                    capability);
    record_lookup(app, "lookup_denied", host, reason.data);
    note_decision(app, &on_the_web, NULL, reason.data);
    record_missing(app, capability);
    record_trace(app, host, reason.data);
    app->usage->hosts_denied++;
}

void record_lookup_failed(const struct app *app, const struct host *host, const char *failure)
{
    record_lookup(app, "lookup_failed", host, failure);
}

/* Berth's readers expect a navigate_ event for each connection. */
void record_unresolved_host(const struct app *app, const struct host *host, const char *failure)
{
    AUTO_FREE char *reason = xformat("it does not resolve: %s", failure);

    audit_host_denied(app, host, reason, true);
    note_decision(app, host, NULL, reason);
    record_lookup_failed(app, host, failure);
}

void record_blocked_address(const struct app *app, const struct host *host, const char *address,
                            const char *fix)
{
    struct event event;

    AUTO_FREE char *reason = xformat("its address %s is not granted", address);

    audit_host_denied(app, host, NULL, true);
    note_decision(app, host, NULL, reason);
    struct json *json = audit_begin_from(&event, BROKER_NAME, "blocked_address", app->policy->name);
    json_string(json, "host", host->name);
    json_string(json, "address", address);
    json_number(json, "port", host->port);
    if (fix)
        json_string(json, "add", fix);
    audit_end(&event);
}

void record_dedicated_host(const struct app *app, const struct host *host)
{
    struct event event;

    begin_event(&event, app, "dedicated_broker_host", host);
    audit_end(&event);
}

/* A query may hold secrets, so it stays out of the log. */
void record_request(const struct app *app, const struct host *host, const struct head *head,
                    const char *denial)
{
    const char *target = text_string(&head->target);
    struct event event;
    struct json *json =
        begin_event(&event, app, denial ? "request_denied" : "request_allowed", host);

    json_string(json, "method", text_string(&head->method));
    json_bytes(json, "path", target, smaller(strcspn(target, "?"), LOGGED_MAX));
    if (denial)
        json_string(json, "reason", denial);
    audit_end(&event);
    app->usage->requests_denied += denial != NULL;
    note_decision(app, host, head, denial);
}

static void end_with_duration(struct event *event, const struct app *app, ev_tstamp began)
{
    json_number(&event->json, "durationMs", (int64_t)((ev_now(app->broker->loop) - began) * 1000));
    event->is_only_for_file = true;
    audit_end(event);
}

void record_request_ended(const struct app *app, const struct host *host,
                          const struct exchange *exchange, ev_tstamp began)
{
    const char *target = text_string(&exchange->request.head.target);
    struct event event;

    if (audit_file() < 0)
        return;
    struct json *json = begin_event(&event, app, "request_ended", host);
    json_string(json, "method", text_string(&exchange->request.head.method));
    json_bytes(json, "path", target, smaller(strcspn(target, "?"), LOGGED_MAX));
    json_number(json, "status", exchange->reply.head.status);
    end_with_duration(&event, app, began);
}

void record_closed(const struct app *app, const struct host *host, uint64_t sent, uint64_t received,
                   ev_tstamp began)
{
    struct event event;

    if (audit_file() < 0)
        return;
    struct json *json =
        host ? begin_event(&event, app, "tunnel_closed", host)
             : audit_begin_from(&event, BROKER_NAME, "connection_closed", app->policy->name);
    json_number(json, "bytesSent", (int64_t)sent);
    json_number(json, "bytesReceived", (int64_t)received);
    end_with_duration(&event, app, began);
}

void record_unusable_credential(const struct app *app, const struct host *host, const char *field,
                                const char *reason)
{
    struct event event;
    struct json *json = begin_event(&event, app, "credential_unusable", host);

    json_bytes(json, "header", field, smaller(strlen(field), LOGGED_MAX));
    json_string(json, "reason", reason);
    audit_end(&event);
}

void record_github_request(const struct app *app, const struct egress_query *query,
                           const struct egress_verdict *verdict)
{
    bool is_routed = verdict->cause != EGRESS_GITHUB_NO_ROUTE;
    bool is_allowed = is_routed && verdict->cause != EGRESS_GITHUB_NO_SCOPE;
    const char *path = is_routed ? verdict->github_target.data : query->target;
    const char *scope = is_routed ? verdict->github_scope.data : "(no route)";
    struct event event;
    struct json *json = audit_begin_from(&event, GITHUB_BROKER_NAME,
                                         is_allowed ? "allowed" : "denied", app->policy->name);

    json_string(json, "method", query->method);
    json_bytes(json, "path", path, smaller(strlen(path), LOGGED_MAX));
    json_bytes(json, "requested", scope, smaller(strlen(scope), LOGGED_MAX));
    audit_end(&event);
    app->usage->requests_denied += !is_allowed;

    AUTO_FREE char *line = xformat("%.32s " GITHUB_HOST "%.*s: %.256s", query->method,
                                   (int)smaller(strcspn(path, "?"), LOGGED_MAX), path, scope);
    if (app->broker->config->notes_decisions)
        record_note(app, is_allowed ? NOTE_ALLOWED : NOTE_REFUSED, 0, line);
}

void record_github_connect_denied(const struct app *app, const struct host *host)
{
    struct event event;

    json_string(audit_begin_from(&event, GITHUB_BROKER_NAME, "connect_denied", app->policy->name),
                "host", host->name);
    audit_end(&event);
    app->usage->hosts_denied++;
}

void record_refusal(struct broker *broker, const struct app *app, const char *reason)
{
    struct event event;

    json_string(
        audit_begin_from(&event, BROKER_NAME, "connection_refused", app ? app->policy->name : NULL),
        "reason", reason);
    audit_end(&event);
    if (app)
        app->usage->refused++;
    else
        broker->counters->strangers++;
}

void record_wait(struct app *app)
{
    ev_tstamp now = ev_now(app->broker->loop);
    struct event event;

    if (turns_have_room(&app->turns) || now < app->wait_logged_at + WAIT_LOG_INTERVAL)
        return;
    app->wait_logged_at = now;
    struct json *json = audit_begin_from(&event, BROKER_NAME, "budget_spent", app->policy->name);
    json_number(json, "bytes", (int64_t)app->budget.memory_max);
    json_string(json, "reason",
                "this app's new connections and requests wait until it reads or closes others");
    audit_end(&event);
}

void record_trace(const struct app *app, const struct host *host, const char *reason)
{
    struct strings *traced = &app->broker->traced;
    AUTO_FREE char *line = xformat("%s: %s", host->name, reason);

    if (!app->broker->config->traces_denials || traced->count == TRACED_MAX ||
        strings_has(traced, line))
        return;
    strings_add(traced, line);
    log_warning(NULL, "denied: the broker refused a request to %s", line);
}

bool record_note(const struct app *app, enum note_kind kind, uint64_t ticket, const char *text)
{
    struct note note = { .kind = kind, .app = (uint32_t)app->index, .ticket = ticket };

    if (strlen(text) >= sizeof(note.text))
        return false;
    memcpy(note.text, text, strlen(text));
    return message_send(app->broker->channel.fd, &note, sizeof(note), -1) == 0;
}

void record_missing(const struct app *app, const char *capability)
{
    if (app->broker->config->notes_denied)
        record_note(app, NOTE_DENIED, 0, capability);
}

void record_used(const struct app *app, const char *capability)
{
    struct strings *used = &app->broker->used;

    if (!strings_has(used, capability) && record_note(app, NOTE_USED, 0, capability))
        strings_add(used, capability);
}
