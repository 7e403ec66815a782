#include "init/broker/record.h"

#include "init/log/audit.h"

#define EGRESS_SOURCE "egress-broker"
#define GITHUB_SOURCE "github-api-broker"
#define LOGGED_MAX    1024

static struct json *begin_event(struct event *event, const struct session *session,
                                const char *name, const struct host *host)
{
    struct json *json = audit_begin_from(event, EGRESS_SOURCE, name, policy_of(session)->name);

    json_string(json, "host", host->name);
    return json;
}

void log_host(const struct session *session, const struct host *host, bool allowed, bool chained,
              const char *reason)
{
    struct event event;
    struct json *json =
        begin_event(&event, session, allowed ? "navigate_allowed" : "navigate_denied", host);

    json_number(json, "port", host->port);
    json_bool(json, "viaUpstreamProxy", chained);
    if (reason)
        json_string(json, "reason", reason);
    audit_end(&event);
    (*(allowed ? &broker.counters->allowed : &broker.counters->denied))++;
}

void log_blocked_address(const struct session *session, const char *address)
{
    struct event event;

    log_host(session, &session->host, false, false, NULL);
    struct json *json = begin_event(&event, session, "blocked_address", &session->host);
    json_string(json, "address", address);
    json_number(json, "port", session->host.port);
    audit_end(&event);
}

void log_dedicated_host(const struct session *session)
{
    struct event event;

    json_number(begin_event(&event, session, "dedicated_broker_host", &session->host), "port",
                session->host.port);
    audit_end(&event);
}

/* A query may hold secrets, so it stays out of the log. */
void log_request(const struct session *session, const char *denial)
{
    const char *target = text_string(&session->exchange->target);
    struct event event;
    struct json *json =
        begin_event(&event, session, denial ? "request_denied" : "request_allowed", &session->host);

    json_number(json, "port", session->host.port);
    json_string(json, "method", http_method(&session->exchange->request));
    json_bytes(json, "path", target, smaller(strcspn(target, "?"), LOGGED_MAX));
    if (denial)
        json_string(json, "reason", denial);
    audit_end(&event);
    broker.counters->denied += denial != NULL;
}

void log_github_request(const struct session *session, const char *path, const char *needed,
                        bool allowed)
{
    struct event event;
    struct json *json = audit_begin_from(&event, GITHUB_SOURCE, allowed ? "allowed" : "denied",
                                         policy_of(session)->name);

    json_string(json, "method", http_method(&session->exchange->request));
    json_bytes(json, "path", path, smaller(strlen(path), LOGGED_MAX));
    json_bytes(json, "requested", needed, smaller(strlen(needed), LOGGED_MAX));
    audit_end(&event);
    broker.counters->denied += !allowed;
}

void log_github_connect_denied(const struct session *session)
{
    struct event event;

    json_string(audit_begin_from(&event, GITHUB_SOURCE, "connect_denied", policy_of(session)->name),
                "host", session->host.name);
    audit_end(&event);
    broker.counters->denied++;
}

void log_refusal(const struct caller *caller, const char *reason)
{
    struct event event;

    json_string(audit_begin_from(&event, EGRESS_SOURCE, "connection_refused",
                                 caller ? caller->policy->name : NULL),
                "reason", reason);
    audit_end(&event);
    broker.counters->denied++;
}

void note_denied(const struct session *session, const char *capability)
{
    if (broker.notes_denied)
        note_send(NOTE_DENIED, session->caller->index, 0, capability);
}

void note_used(const struct session *session, const char *capability)
{
    static struct strings sent;

    if (!strings_has(&sent, capability) &&
        note_send(NOTE_USED, session->caller->index, 0, capability))
        strings_add(&sent, capability);
}
