#include <stdlib.h>

#include "init/audit/audit.h"
#include "init/egress/broker.h"
#include "init/egress/hello.h"
#include "policy/decide.h"
#include "policy/target.h"

#define EGRESS_SOURCE "egress-broker"
#define GITHUB_SOURCE "github-api-broker"
#define LOGGED_MAX    1024

static const struct policy *policy_of(const struct session *session)
{
    return session->caller->policy;
}

static struct json *begin_event(struct event *event, const struct session *session,
                                const char *name, const struct host *host)
{
    struct json *json = audit_begin_from(event, EGRESS_SOURCE, name, policy_of(session)->name);

    json_string(json, "host", host->name);
    return json;
}

static void log_host(const struct session *session, const struct host *host, bool allowed,
                     bool chained, const char *reason)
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

void log_refusal(const struct caller *caller, const char *reason)
{
    struct event event;

    json_string(audit_begin_from(&event, EGRESS_SOURCE, "connection_refused",
                                 caller ? caller->policy->name : NULL),
                "reason", reason);
    audit_end(&event);
    broker.counters->denied++;
}

static void note_denied(const struct session *session, const char *capability)
{
    if (broker.notes_denied)
        service_send_note(NOTE_DENIED, session->caller->index, 0, capability);
}

static void note_used(const struct session *session, const char *capability)
{
    static struct strings sent;

    if (!strings_has(&sent, capability) &&
        service_send_note(NOTE_USED, session->caller->index, 0, capability))
        strings_add(&sent, capability);
}

static void deny_host(struct session *session, const char *reason)
{
    AUTO_FREE char *capability = capability_for_host(&session->host);

    log_host(session, &session->host, false, false, reason);
    note_denied(session, capability);
    if (reason)
        reply_refusal(session, 403, "%s: %s", session->host.name, reason);
    else
        reply_refusal(
            session, 403,
            "%s is not granted; add %s to capabilities in berth.yml, or pass it with --allow",
            session->host.name, capability);
}

/* "METHOD host/target", as a request rule is written. */
static char *describe_request(const struct session *session)
{
    struct text request = { 0 };

    text_printf(&request, "%s ", http_method(&session->exchange->request));
    host_format_scope(&request, &session->host);
    text_puts(&request, text_string(&session->exchange->target));
    return text_take(&request);
}

/* A query may hold secrets, so it stays out of the log. */
static void log_request(const struct session *session, const char *denial)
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

static void deny_request(struct session *session, const char *reason)
{
    AUTO_FREE char *request = describe_request(session);

    log_request(session, reason);
    note_denied(session, request);
    reply_refusal(session, 403, "%s", reason);
}

static void deny_by_rule(struct session *session, const struct rule *rule, const char *outcome)
{
    AUTO_TEXT struct text reason = { 0 };

    if (outcome)
        text_printf(&reason, "%s, so it is ", outcome);
    rule_explain(&reason, rule);
    (rule->subject == SUBJECT_HOST ? deny_host : deny_request)(session, reason.data);
}

/* Returns whether the session may go on at once. */
static bool passes_rule(struct session *session, struct verdict verdict)
{
    if (verdict.effect == EFFECT_ALLOW)
        return true;
    if (verdict.effect == EFFECT_DENY) {
        deny_by_rule(session, verdict.rule, NULL);
        return false;
    }
    AUTO_FREE char *question = verdict.rule->subject == SUBJECT_HOST
                                   ? capability_for_host(&session->host)
                                   : describe_request(session);
    session->ticket = ++broker.last_ticket;
    if (!broker.can_ask ||
        !service_send_note(NOTE_ASK, session->caller->index, session->ticket, question)) {
        deny_by_rule(session, verdict.rule,
                     broker.can_ask ? "the question could not be put" : "nobody can be asked here");
        return false;
    }
    session_enter(session, PHASE_ASKING);
    LIST_INSERT_HEAD(&broker.asking, session, asking_link);
    session->answer = NOTE_ASK;
    session->asking_rule = verdict.rule;
    return false;
}

static void deny_dedicated_host(struct session *session)
{
    struct event event;

    json_number(begin_event(&event, session, "dedicated_broker_host", &session->host), "port",
                session->host.port);
    deny_host(session, "it is reached only over HTTPS on port 443, where each request is judged");
    audit_end(&event);
}

static bool passes_host(struct session *session)
{
    struct verdict verdict = decide_host(policy_of(session), &session->host);

    session->host_is_logged = false;
    if (!verdict.grant && host_is_github(policy_of(session), &session->host))
        deny_dedicated_host(session);
    else if (!verdict.grant)
        deny_host(session, NULL);
    return verdict.grant && passes_rule(session, verdict);
}

static struct route choose_route(const struct session *session)
{
    bool is_github = host_is_github(policy_of(session), &session->host);
    bool secure = session->purpose == PURPOSE_REQUEST && session->exchange->secure;
    struct route route = {
        .host = session->host,
        .policy = policy_of(session),
        .tunnels = secure || session->purpose != PURPOSE_REQUEST,
        .secure = secure,
        .tls_name = session->host,
        .roots = is_github ? ROOTS_GITHUB : ROOTS_SYSTEM,
    };

    if (is_github && broker.github) {
        route.host = *broker.github;
        route.policy = streq(route.host.name, GITHUB_HOST) ? route.policy : NULL;
    }
    if (broker.upstream && route.policy && !upstream_is_bypassed(broker.bypass, &route.host))
        route.upstream = broker.upstream;
    return route;
}

static void log_allowed(struct session *session, const struct route *route)
{
    if (!session->host_is_logged)
        log_host(session, &session->host, true, route->upstream, NULL);
    session->host_is_logged = true;
}

static void connect_onward(struct session *session)
{
    struct route route = choose_route(session);
    const struct route *open = session->origin_route;

    if (open && host_equal(&open->tls_name, &route.tls_name) && open->secure == route.secure &&
        !session->origin.ending && session->origin.in.length == 0) {
        log_allowed(session, &route);
        session->exchange->reuses_origin = true;
        exchange_begin(session);
        return;
    }
    session_drop_origin(session);
    session_enter(session, PHASE_DIALING);
    session->dial = dial_start(broker.loop, &route, &session->origin);
}

static void go_inside(struct session *session)
{
    reply_established(session);
    session->is_inside = true;
    session_enter(session, PHASE_OPENING);
}

/* As in Berth, GitHub's tunnel opens with no lookup, so that a denial needs no network. */
static void open_tunnel(struct session *session)
{
    if (host_is_github(policy_of(session), &session->host))
        go_inside(session);
    else
        connect_onward(session);
}

void judge_bad_host(struct session *session, const char *fault)
{
    AUTO_FREE char *reason = xformat("the host %s", fault);

    log_refusal(session->caller, reason);
    reply_refusal(session, 400, "%s", reason);
}

void judge_tunnel(struct session *session)
{
    struct event event;

    if (session->at_github_port && !host_is_github(policy_of(session), &session->host)) {
        json_string(
            audit_begin_from(&event, GITHUB_SOURCE, "connect_denied", policy_of(session)->name),
            "host", session->host.name);
        audit_end(&event);
        broker.counters->denied++;
        reply_refusal(session, 403,
                      "this port is for " GITHUB_HOST " alone, and needs a github: capability");
        return;
    }
    if (session->at_github_port)
        session->host.port = 443;
    if (passes_host(session))
        open_tunnel(session);
}

/* These would show the broker's own headers to the app, or make the origin read another method or
 * path than the one that was judged. */
static const char *request_fault(const struct session *session)
{
    static const char *const overrides[] = { "X-HTTP-Method-Override", "X-HTTP-Method",
                                             "X-Method-Override", "X-Original-URL",
                                             "X-Rewrite-URL" };
    const struct http *request = &session->exchange->request;
    const struct policy *policy = policy_of(session);

    if (request->parser.method == HTTP_TRACE &&
        (broker.upstream || host_takes_credentials(policy, &session->host)))
        return "TRACE is refused here, since it echoes credentials";
    if (!host_is_github(policy, &session->host) && !host_has_request_rules(policy, &session->host))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (http_header(request, overrides[i]))
            return "a header that overrides the method or the path is refused for this host";
    return NULL;
}

static bool normalise_target(struct exchange *exchange, enum target_form form)
{
    struct text normal = { 0 };

    if (!target_normalise(&normal, text_string(&exchange->target), form)) {
        text_free(&normal);
        return false;
    }
    text_free(&exchange->target);
    exchange->target = normal;
    return true;
}

static bool passes_github(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const char *method = http_method(&exchange->request);
    AUTO_TEXT struct text needed = { 0 }, body = { 0 };
    AUTO_FREE char *raw = xstrdup(exchange->target.data);
    bool routed = normalise_target(exchange, TARGET_GITHUB) &&
                  github_route(&needed, method, exchange->target.data);
    bool allowed = routed && policy_find_match(policy_of(session), needed.data);
    const char *path = routed ? exchange->target.data : raw;
    struct event event;

    struct json *json = audit_begin_from(&event, GITHUB_SOURCE, allowed ? "allowed" : "denied",
                                         policy_of(session)->name);
    json_string(json, "method", method);
    json_bytes(json, "path", path, smaller(strlen(path), LOGGED_MAX));
    json_bytes(json, "requested", routed ? needed.data : "(no route)",
               routed ? smaller(needed.length, LOGGED_MAX) : strlen("(no route)"));
    audit_end(&event);
    if (allowed)
        return true;

    AUTO_FREE char *message = routed
                                  ? xformat("denied: this app lacks the capability %s", needed.data)
                                  : xformat("denied: no capability covers the path %s", raw);
    struct json reply = { .out = &body };
    json_open_map(&reply, NULL);
    json_string(&reply, "message", message);
    json_close(&reply);
    broker.counters->denied++;
    if (routed)
        note_denied(session, needed.data);
    reply_with(session, 403, NULL, "application/json", body.data);
    return false;
}

static bool passes_request_rules(struct session *session)
{
    struct exchange *exchange = session->exchange;
    struct verdict verdict = { .effect = EFFECT_DENY };

    if (normalise_target(exchange, TARGET_CANONICAL))
        verdict = decide_request(policy_of(session), http_method(&exchange->request),
                                 &session->host, exchange->target.data);
    if (verdict.effect == EFFECT_ALLOW || verdict.rule)
        return passes_rule(session, verdict);
    deny_request(session,
                 "the path has a bad escape or climbs past the root, so no rule can judge it");
    return false;
}

static void forward(struct session *session)
{
    const struct policy *policy = policy_of(session);

    if (host_has_request_rules(policy, &session->host) ||
        host_takes_credentials(policy, &session->host))
        log_request(session, NULL);
    connect_onward(session);
}

static void judge_path(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const struct policy *policy = policy_of(session);
    const char *fault = request_fault(session);

    if (fault) {
        deny_request(session, fault);
        return;
    }
    if (host_is_github(policy, &session->host) && !exchange->secure) {
        deny_dedicated_host(session);
        return;
    }
    if (host_is_github(policy, &session->host) && !passes_github(session))
        return;
    if (!host_has_request_rules(policy, &session->host) || passes_request_rules(session))
        forward(session);
}

/* Inside a tunnel, whatever names a host must name the tunnel's. */
static bool stays_inside(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const char *target = text_string(&exchange->request.line),
               *named = http_header(&exchange->request, "Host");
    struct host host;
    bool secure = false;

    if (target[0] == '/')
        text_add(&exchange->target, target, strcspn(target, "#"));
    else if (http_parse_url(target, &host, &secure, &exchange->target) ||
             !host_equal(&host, &session->host))
        return false;
    exchange->secure = secure || session->client.tls;
    if (!named)
        return true;
    return http_count_headers(&exchange->request, "Host") == 1 &&
           !host_parse(&host, named, strlen(named), session->host.port) &&
           (host_equal(&host, &session->host) ||
            (session->at_github_port && streq(host.name, GITHUB_HOST)));
}

void judge_request(struct session *session)
{
    struct exchange *exchange = session->exchange;
    const char *target = text_string(&exchange->request.line);

    if (session->is_inside) {
        if (stays_inside(session))
            judge_path(session);
        else
            deny_request(session, "the request names another host than its tunnel does");
    } else if (session->at_github_port) {
        reply_refusal(session, 400, "this port takes only CONNECT");
    } else if (broker.boot_answer && streq(target, REMOTE_BOOT_PATH)) {
        reply_with(session, 200, NULL, "application/json", broker.boot_answer);
    } else {
        const char *fault =
            http_parse_url(target, &session->host, &exchange->secure, &exchange->target);

        if (fault)
            judge_bad_host(session, fault);
        else if (passes_host(session))
            judge_path(session);
    }
}

void judge_answer(struct session *session)
{
    const struct rule *rule = session->asking_rule;

    if (session->answer == NOTE_ASK)
        return;
    if (session->answer != NOTE_APPROVED)
        deny_by_rule(session, rule,
                     session->answer == NOTE_REJECTED ? "the operator rejected it"
                                                      : "nobody approved it");
    else if (rule->subject == SUBJECT_REQUEST)
        forward(session);
    else if (session->purpose == PURPOSE_REQUEST)
        judge_path(session);
    else
        open_tunnel(session);
}

static void deny_address(struct session *session, struct address address)
{
    AUTO_FREE char *capability = capability_for_address(&address);
    char spelled[INET6_ADDRSTRLEN];
    struct event event;

    address_format(&address, spelled);
    log_host(session, &session->host, false, false, NULL);
    struct json *json = begin_event(&event, session, "blocked_address", &session->host);
    json_string(json, "address", spelled);
    json_number(json, "port", session->host.port);
    audit_end(&event);
    if (address_classify(&address) == ADDRESS_FORBIDDEN) {
        reply_refusal(session, 403, "%s is at %s, an address that no capability opens",
                      session->host.name, spelled);
        return;
    }
    note_denied(session, capability);
    reply_refusal(session, 403, "%s is at the private address %s; to allow that, add %s",
                  session->host.name, spelled, capability);
}

static void on_connected(struct session *session)
{
    const struct dial *dial = session->dial;

    if (broker.notes_used) {
        AUTO_FREE char *host = capability_for_host(&session->host),
                       *range = capability_for_address(&dial->address);

        note_used(session, host);
        if (!dial->route.upstream && address_classify(&dial->address) == ADDRESS_PRIVATE)
            note_used(session, range);
    }
    if (session->purpose == PURPOSE_REQUEST) {
        session->origin_route =
            memcpy(xalloc(sizeof(dial->route)), &dial->route, sizeof(dial->route));
        exchange_begin(session);
    } else {
        reply_established(session);
        session_enter(session, PHASE_TUNNEL);
    }
}

void judge_dial(struct session *session, enum dial_status status)
{
    struct dial *dial = session->dial;

    if (status == DIAL_CLEARED) {
        log_allowed(session, &dial->route);
        if (session->purpose != PURPOSE_REQUEST &&
            host_is_inspected(policy_of(session), &session->host)) {
            go_inside(session);
            return;
        }
        status = dial_advance(dial);
    }
    if (status == DIAL_CONNECTED) {
        on_connected(session);
    } else if (status == DIAL_BLOCKED) {
        deny_address(session, dial->address);
    } else if (status == DIAL_UNRESOLVED) {
        log_host(session, &session->host, false, false, NULL);
        reply_refusal(session, 502, "%s does not resolve", session->host.name);
    } else if (status == DIAL_FAILED) {
        session_drop_origin(session);
        reply_refusal(session, 502, "cannot reach %s: %s", session->host.name,
                      text_string(&dial->fault));
    }
}

/* One address often serves many names, and the hello chooses among them. */
enum gate judge_hello(struct tunnel *tunnel, const struct text *first_bytes)
{
    const struct session *session = (const struct session *)tunnel;
    const struct policy *policy = policy_of(session);
    struct host named;
    enum hello hello = hello_parse((const uint8_t *)first_bytes->data, first_bytes->length,
                                   session->host.port, &named);

    if (hello == HELLO_INCOMPLETE)
        return GATE_WAIT;
    if (hello == HELLO_MALFORMED) {
        log_host(session, &session->host, false, false, "the TLS hello is malformed");
        return GATE_SHUT;
    }
    if (hello != HELLO_NAMED || host_equal(&named, &session->host))
        return GATE_OPEN;
    if (decide_host(policy, &named).effect == EFFECT_ALLOW && !host_is_inspected(policy, &named))
        return GATE_OPEN;

    AUTO_FREE char *reason =
        xformat("named in the TLS hello of a tunnel to %s", session->host.name);
    AUTO_FREE char *capability = capability_for_host(&named);
    log_host(session, &named, false, false, reason);
    note_denied(session, capability);
    return GATE_SHUT;
}
