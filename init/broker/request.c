#include "init/broker/request.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "init/broker/record.h"
#include "policy/decide.h"
#include "policy/util/file.h"

/* An HTTP/1 server may close an idle connection just as we use it. None does so within this time.
 */
#define SURELY_OPEN 1.0

/* A body is charged up to this, past which only an HTTP/2 window lets it grow. A request reserves
 * as much while it is dialled, since it may be about to stall. */
#define BODY_CHARGE ((size_t)128 << 10)

static struct app *app_of(const struct request *request)
{
    return request->client->app;
}

static const struct policy *policy_of(const struct request *request)
{
    return request->client->app->policy;
}

/* The one place where the phase changes. It gives back what the new phase has no use for. */
static void enter(struct request *request, enum request_phase phase)
{
    struct client *client = request->client;

    client->dial_count += phase == REQUEST_DIALING;
    client->dial_count -= request->phase == REQUEST_DIALING;
    if (request->phase == REQUEST_DIALING && client->is_multiplexed)
        stream_wake(&client->stream);
    request->phase = phase;
    if (phase != REQUEST_ASKING) {
        question_free(request->question);
        request->question = NULL;
    }
    if (phase != REQUEST_DIALING && phase != REQUEST_CONNECTED) {
        dial_free(request->dial);
        request->dial = NULL;
    }
    if (phase != REQUEST_FORWARDING) {
        if (request->origin)
            origin_end(request->origin, &request->exchange);
        request->origin = NULL;
    }
    if (phase == REQUEST_ANSWERED) {
        head_free(&request->exchange.interim); /* Nothing of the origin's may outlast the mask. */
        filters_free(&request->filters);
        spool_free(&request->spool);
        turn_cancel(&request->turn);
    }
}

struct request *request_new(struct client *client)
{
    struct request *request = xalloc(sizeof(*request));

    request->client = client;
    LIST_INSERT_HEAD(&client->requests, request, link);
    request->exchange.client = &client->stream;
    request->charge.budget = &client->app->budget;
    return request;
}

void request_free(struct request *request)
{
    if (!request)
        return;
    if (request->admitted > 0)
        record_request_ended(app_of(request), &request->host, &request->exchange,
                             request->admitted);
    enter(request, REQUEST_ANSWERED);
    LIST_REMOVE(request, link);
    charge_set(&request->charge, 0, 0);
    message_free(&request->exchange.request);
    message_free(&request->exchange.reply);
    free(request->refusal);
    free(request);
}

void request_answer(struct request *request, unsigned status, const char *type, const char *body)
{
    if (status == 403) {
        request->error = EACCES;
        record_trace(app_of(request), &request->host, request->refusal ? request->refusal : body);
    }
    enter(request, REQUEST_ANSWERED);
    message_compose(&request->exchange.reply, status, type, body);
    request->exchange.upload_is_over = true;
}

void request_refuse(struct request *request, unsigned status, const char *format, ...)
{
    AUTO_TEXT struct text reason = { 0 }, safe = { 0 };
    va_list args;

    va_start(args, format);
    text_vprintf(&reason, format, args);
    va_end(args);
    text_puts_safe(&safe, text_string(&reason));
    free(request->refusal);
    request->refusal = text_take(&safe);
    AUTO_FREE char *body = xformat("agent-init: %s\n", request->refusal);
    request_answer(request, status, "text/plain; charset=utf-8", body);
}

/* As a rule spells it: "METHOD host/target". */
static char *describe(const struct request *request)
{
    const struct head *head = &request->exchange.request.head;
    struct text words = { 0 };

    text_printf(&words, "%s ", text_string(&head->method));
    host_format_scope(&words, &request->host);
    text_puts(&words, head_is_about_server(head) ? "/" : text_string(&head->target));
    return text_take(&words);
}

void request_deny(struct request *request, const char *reason)
{
    AUTO_FREE char *described = describe(request);

    record_request(app_of(request), &request->host, &request->exchange.request.head, reason);
    record_missing(app_of(request), described);
    request_refuse(request, 403, "%s", reason);
}

static const char *manifest_name(const struct policy *policy)
{
    return glob_match("*.y*ml", policy->source) ? path_leaf(policy->source) : "berth.yml";
}

/* `reason` is NULL if it is not granted. */
static void deny_host(struct request *request, const char *reason)
{
    AUTO_FREE char *capability = capability_for_host(&request->host);

    if (!reason && request->client->is_direct)
        record_host_missing(app_of(request), &request->host, capability);
    else
        record_host_denied(app_of(request), &request->host, reason);
    record_missing(app_of(request), capability);
    if (reason)
        request_refuse(request, 403, "%s: %s", request->host.name, reason);
    else
        request_refuse(request, 403,
                       "%s is not granted; add %s to capabilities in %s, or pass it with --allow",
                       request->host.name, capability, manifest_name(app_of(request)->policy));
}

/* `outcome` says why an `ask` rule denies, and is NULL for any other. */
static void deny_by_rule(struct request *request, enum subject subject, const char *denial,
                         const char *outcome)
{
    AUTO_FREE char *reason =
        outcome ? xformat("%s, so it is %s", outcome, denial) : xstrdup(denial);

    if (subject == SUBJECT_HOST)
        deny_host(request, reason);
    else
        request_deny(request, reason);
}

static void deny_github(struct request *request, const char *scope, const char *target)
{
    AUTO_FREE char *message = scope ? xformat("denied: this app lacks the capability %s", scope)
                                    : xformat("denied: no capability covers the path %s", target);
    AUTO_TEXT struct text body = { 0 };
    struct json json = { .out = &body };

    json_open_map(&json, NULL);
    json_string(&json, "message", message);
    json_close(&json);
    if (scope)
        record_missing(app_of(request), scope);
    request_answer(request, 403, "application/json", body.data);
}

static void deny_address(struct request *request, struct address address)
{
    AUTO_FREE char *capability = capability_for_address(&address);
    char spelled[INET6_ADDRSTRLEN];

    address_format(&address, spelled);
    bool is_forbidden = address_classify(&address) == ADDRESS_FORBIDDEN;
    record_blocked_address(app_of(request), &request->host, spelled,
                           request->client->is_direct && !is_forbidden ? capability : NULL);
    if (is_forbidden) {
        request_refuse(request, 403, "%s is at %s, an address that no capability opens",
                       request->host.name, spelled);
        return;
    }
    record_missing(app_of(request), capability);
    request_refuse(request, 403, "%s is at the private address %s; to allow that, add %s",
                   request->host.name, spelled, capability);
}

static void apply_rule(struct request *request, const struct rule *rule)
{
    AUTO_FREE char *text =
        rule->subject == SUBJECT_HOST ? capability_for_host(&request->host) : describe(request);
    AUTO_TEXT struct text denial = { 0 };

    rule_explain(&denial, rule);
    if (rule->effect == EFFECT_DENY) {
        deny_by_rule(request, rule->subject, denial.data, NULL);
    } else if (!app_of(request)->broker->config->can_ask) {
        deny_by_rule(request, rule->subject, denial.data, "nobody can be asked here");
    } else if (strlen(text) >= NOTE_TEXT_MAX) {
        deny_by_rule(request, rule->subject, denial.data,
                     "the request is too long to show to the operator");
    } else {
        request->question = question_ask(app_of(request), rule, text, &request->client->stream);
        enter(request, REQUEST_ASKING);
    }
}

/* Denies, or asks. */
static void apply_verdict(struct request *request, const struct egress_verdict *verdict)
{
    switch (verdict->cause) {
    case EGRESS_BY_POLICY:
        apply_rule(request, verdict->rule);
        break;
    case EGRESS_NOT_GRANTED:
        deny_host(request, NULL);
        break;
    case EGRESS_GITHUB_IN_CLEAR:
        deny_host(request,
                  "it is reached only over HTTPS on port 443, where each request is judged");
        record_dedicated_host(app_of(request), &request->host);
        break;
    case EGRESS_GITHUB_NO_ROUTE:
    case EGRESS_GITHUB_NO_SCOPE:
        deny_github(request, verdict->github_scope.data,
                    request->exchange.request.head.target.data);
        break;
    case EGRESS_UNSAFE_REQUEST:
        request_deny(request, verdict->fault);
        break;
    }
}

static struct route choose_route(const struct request *request)
{
    const struct broker *broker = app_of(request)->broker;
    const char *mock = broker->config->egress.github;
    bool is_github = host_is_github(policy_of(request), &request->host);
    struct route route = {
        .host = request->host,
        .tls_name = request->host,
        .proxy = broker->upstream.host,
        .tunnels = request->is_secure || request->is_tunnel,
        .secure = request->is_secure,
        .offers_h2 = !request->exchange.request.head.upgrade.length,
        .generation = broker->generation,
        .roots = is_github ? ROOTS_GITHUB : ROOTS_SYSTEM,
    };

    if (is_github && mock && !host_parse(&route.host, mock, strlen(mock), 443))
        route.is_trusted = !streq(route.host.name, GITHUB_HOST);
    route.is_chained = !route.is_trusted && goes_upstream(broker, &route.host);
    return route;
}

static void log_host_once(struct request *request, const struct route *route)
{
    if (!request->client->host_is_logged)
        record_host_allowed(app_of(request), &request->host, route->is_chained);
    request->client->host_is_logged = request->is_tunnel || request->client->is_inspected;
}

static void forward(struct request *request, struct origin *origin, const struct route *route)
{
    if (!request->is_filtered)
        filters_apply_to_request(&request->filters, app_of(request), route, &request->exchange);
    request->is_filtered = true;
    request->client->has_forwarded = true;
    request->origin = origin;
    request->peer = origin_route(origin)->peer;
    origin_begin(origin, &request->exchange);
    enter(request, REQUEST_FORWARDING);
}

/* A body is not kept once it is sent. */
static bool can_send_again(const struct request *request)
{
    const struct head *head = &request->exchange.request.head;

    return !request->is_retried && head->framing != FRAMING_CHUNKED && head->length == 0 &&
           (request->exchange.is_unprocessed || head_has_method(head, "GET") ||
            head_has_method(head, "HEAD"));
}

/* A client expects its own connection to go stale, and retries. It cannot expect that of another.
 */
static struct origin *find_origin(const struct request *request, const struct route *route)
{
    const struct origin_pool *shared = &app_of(request)->origins;

    if (request->is_retried)
        return origin_find(shared, route, -1);
    struct origin *own = origin_find(&request->client->origins, route, HUGE_VAL);
    return own ? own : origin_find(shared, route, can_send_again(request) ? HUGE_VAL : SURELY_OPEN);
}

static void connect_onward(struct request *request)
{
    struct client *client = request->client;

    if (!turn_take_room(&request->turn, &client->app->turns, &client->stream,
                        client->is_multiplexed ? 0 : client->stream.charge.memory)) {
        record_wait(client->app);
        enter(request, REQUEST_QUEUED);
        return;
    }
    struct route route = choose_route(request);
    struct origin *origin = request->is_tunnel ? NULL : find_origin(request, &route);

    if (origin) {
        log_host_once(request, &route);
        forward(request, origin, &route);
    } else if (client->dial_count && !client->dials_apart) {
        enter(request, REQUEST_QUEUED);
    } else {
        origin_pool_clear(&client->origins, &client->app->origins);
        request->dial = dial_start(&route, client->app->broker->upstream.credentials,
                                   &client->stream, &client->app->turns);
        request->dial->stream.meter = &client->app->usage->origins;
        enter(request, REQUEST_DIALING);
    }
}

static void spool_body(struct request *request)
{
    struct exchange *exchange = &request->exchange;

    switch (spool_fill(&request->spool, &exchange->request, &app_of(request)->spooled)) {
    case SPOOL_WAITING:
        if (exchange->client_ending)
            request_refuse(request, 400, "the request's body is cut short");
        break;
    case SPOOL_WHOLE:
        sigv4_hash_body(&request->filters.sigv4, &request->spool.bytes);
        spool_drain(&request->spool, &exchange->request);
        connect_onward(request);
        break;
    case SPOOL_TOO_LARGE:
        request_refuse(
            request, 413,
            "a body over 128 MiB cannot be signed; state its hash in X-Amz-Content-Sha256");
        break;
    case SPOOL_NO_ROOM:
        request_refuse(request, 503,
                       "this app has 128 MiB of bodies waiting to be signed; send fewer at once");
        break;
    }
}

static void admit(struct request *request)
{
    const struct head *head = &request->exchange.request.head;
    const struct policy *policy = policy_of(request);

    /* As in Berth, GitHub's tunnel opens with no lookup, so that a denial needs no network. */
    if (request->is_tunnel && host_is_github(policy, &request->host)) {
        enter(request, REQUEST_INSPECTED);
        return;
    }
    app_of(request)->usage->requests_allowed += !request->is_tunnel;
    request->admitted = request->is_tunnel ? 0 : ev_now(app_of(request)->broker->loop);
    if (!request->is_tunnel && (host_has_request_rules(policy, &request->host) ||
                                host_takes_credentials(policy, &request->host)))
        record_request(app_of(request), &request->host, head, NULL);
    if (request->is_tunnel || !request->is_secure ||
        !filters_need_body(app_of(request), &request->host, head)) {
        connect_onward(request);
        return;
    }
    if (fields_find(&head->fields, "Expect")) {
        request->exchange.interim.status = 100;
        text_puts(&request->exchange.interim.reason, reason_for(100));
    }
    enter(request, REQUEST_SPOOLING);
}

static bool has_override(const struct fields *fields)
{
    EACH_FIELD (field, fields)
        if (field_is_override(field->name.data))
            return true;
    return false;
}

static struct egress_query query_for(const struct request *request)
{
    const struct head *head = &request->exchange.request.head;

    return (struct egress_query){
        .host = &request->host,
        .host_is_approved = true,
        .method = request->is_tunnel ? NULL : text_string(&head->method),
        .target = head_is_about_server(head) ? "/" : text_string(&head->target),
        .is_secure = request->is_secure,
        .has_override = has_override(&head->fields),
        .has_upstream = app_of(request)->broker->has_upstream,
    };
}

static void judge_request(struct request *request)
{
    struct head *head = &request->exchange.request.head;
    struct egress_query query = query_for(request);
    AUTO_EGRESS_VERDICT struct egress_verdict verdict = decide_egress(policy_of(request), &query);

    if (verdict.github_scope.length || verdict.cause == EGRESS_GITHUB_NO_ROUTE)
        record_github_request(app_of(request), &query, &verdict);
    if (verdict.cause != EGRESS_GITHUB_NO_ROUTE && !head_is_about_server(head)) {
        text_cut(&head->target, 0);
        text_puts(&head->target, text_string(&verdict.target));
    }
    if (verdict.effect == EFFECT_ALLOW)
        admit(request);
    else
        apply_verdict(request, &verdict);
}

/* The host comes first and by itself, since the operator may be asked about it and then again about
 * the request. An inspected tunnel has had that first answer. */
void request_start(struct request *request)
{
    struct egress_query query = { &request->host,
                                  .host_is_approved = request->client->is_inspected };
    AUTO_EGRESS_VERDICT struct egress_verdict verdict = decide_egress(policy_of(request), &query);

    if (verdict.effect == EFFECT_ALLOW)
        judge_request(request);
    else
        apply_verdict(request, &verdict);
}

static void take_answer(struct request *request)
{
    struct question *question = request->question;

    request->question = NULL;
    if (question->answer == NOTE_REJECTED)
        deny_by_rule(request, question->subject, question->denial, "the operator rejected it");
    else if (question->answer != NOTE_APPROVED)
        deny_by_rule(request, question->subject, question->denial,
                     "nobody approved it in time, or too many questions wait");
    else if (question->subject == SUBJECT_HOST)
        judge_request(request);
    else
        admit(request);
    question_free(question);
}

static void use_connection(struct request *request)
{
    struct dial *dial = request->dial;
    struct app *app = app_of(request);

    if (app->broker->config->notes_used) {
        AUTO_FREE char *host = capability_for_host(&request->host),
                       *range = capability_for_address(&dial->address);

        record_used(app, host);
        if (!dial->route.is_chained && address_classify(&dial->address) == ADDRESS_PRIVATE)
            record_used(app, range);
    }
    if (request->is_tunnel) {
        enter(request, REQUEST_CONNECTED);
        return;
    }
    struct client *client = request->client;
    struct origin *origin =
        origin_open(client->is_multiplexed ? &app->origins : &client->origins, &app->origins, dial);
    client->dials_apart = !origin_multiplexes(origin);
    forward(request, origin, &dial->route);
}

static void advance_dial(struct request *request)
{
    struct dial *dial = request->dial;
    const struct host *host = &request->host;

    enum dial_status status = dial_advance(dial, policy_of(request));

    request->peer = dial->route.peer;
    switch (status) {
    case DIAL_WAITING:
        break;
    case DIAL_CLEARED:
        log_host_once(request, &dial->route);
        if (request->is_tunnel && host_is_inspected(policy_of(request), host))
            enter(request, REQUEST_INSPECTED);
        else
            advance_dial(request);
        break;
    case DIAL_CONNECTED:
        use_connection(request);
        break;
    case DIAL_BLOCKED:
        deny_address(request, dial->address);
        break;
    case DIAL_UNRESOLVED:
        record_unresolved_host(app_of(request), host, dial->fault.data);
        request->error = EHOSTUNREACH;
        if (dial->lookup->is_unknown_name)
            request_refuse(request, 502, "%s does not resolve", host->name);
        else
            request_refuse(request, 502, "%s does not resolve: %s", host->name, dial->fault.data);
        break;
    case DIAL_FAILED:
        request->client->dials_apart = true;
        if (dial->error == EMFILE)
            record_refusal(app_of(request)->broker, app_of(request), OUT_OF_DESCRIPTORS);
        request->error = dial->error;
        request_refuse(request, 502, "cannot reach %s: %s", host->name, text_string(&dial->fault));
        break;
    }
}

/* Under TLS 1.3, an origin that wants a client certificate says so only after the handshake. */
static void refuse_for_origin(struct request *request)
{
    AUTO_TEXT struct text cause = { 0 };

    origin_explain(&cause, request->origin);
    request_refuse(request, 502, "%s: %s", request->host.name,
                   cause.length ? cause.data : request->exchange.fault);
}

static void retry(struct request *request)
{
    struct exchange *exchange = &request->exchange;

    enter(request, REQUEST_NEW);
    message_free(&exchange->reply);
    head_free(&exchange->interim);
    *exchange = (struct exchange){ .request = exchange->request,
                                   .client = exchange->client,
                                   .client_ending = exchange->client_ending,
                                   .is_last = exchange->is_last };
    request->is_retried = true;
    connect_onward(request);
}

static void update_charge(struct request *request)
{
    struct text *bodies[] = { &request->exchange.request.body, &request->exchange.reply.body };
    size_t memory = request->phase == REQUEST_DIALING && request->is_secure ? BODY_CHARGE : 0;

    for (size_t i = 0; i < COUNT_OF(bodies) && request->phase == REQUEST_FORWARDING; i++) {
        if (bodies[i]->length == 0 && budget_is_tight(request->charge.budget))
            text_free(bodies[i]);
        memory += smaller(bodies[i]->capacity, BODY_CHARGE);
    }
    charge_set(&request->charge, memory, 0);
}

void request_advance(struct request *request)
{
    const struct exchange *exchange = &request->exchange;

    if (request->phase == REQUEST_ASKING && request->question->answer != NOTE_ASK)
        take_answer(request);
    if (request->phase == REQUEST_FORWARDING && exchange->is_stale && can_send_again(request))
        retry(request);
    if (request->phase == REQUEST_SPOOLING)
        spool_body(request);
    if (request->phase == REQUEST_QUEUED)
        connect_onward(request);
    if (request->phase == REQUEST_DIALING)
        advance_dial(request);
    if (request->phase == REQUEST_FORWARDING &&
        spool_drain(&request->spool, &request->exchange.request))
        origin_wake(request->origin);
    if (request->phase == REQUEST_FORWARDING && exchange->fault && !exchange->reply.head.status &&
        !exchange->is_stale)
        refuse_for_origin(request);
    update_charge(request);
}

/* What stands for --ask in a verdict is of no kind. */
static bool is_granted(const struct policy *policy, const struct host *host)
{
    const struct capability *grant = decide_host(policy, host).grant;

    return grant && grant->kind;
}

bool is_revoked(const struct policy *before, const struct policy *now,
                const struct egress_query *query, const struct address *peer)
{
    AUTO_EGRESS_VERDICT struct egress_verdict was = decide_egress(before, query),
                                              is = decide_egress(now, query);

    return (is.effect != EFFECT_ALLOW && is.effect != was.effect && was.effect != EFFECT_DENY) ||
           (is_granted(before, query->host) && !is_granted(now, query->host)) ||
           (decide_address(before, peer) && !decide_address(now, peer));
}

static void end_revoked(struct request *request)
{
    stream_wake(&request->client->stream);
    if (!request->exchange.reply.head.status) {
        deny_host(request, REVOKED);
        return;
    }
    record_host_denied(app_of(request), &request->host, REVOKED);
    exchange_fail(&request->exchange, REVOKED);
    request->exchange.upload_is_over = true;
    enter(request, REQUEST_NEW);
}

void request_reconsider(struct request *request, const struct policy *before)
{
    struct egress_query query = query_for(request);

    query.host_is_approved = false;
    if (request->phase == REQUEST_NEW || request->phase == REQUEST_ANSWERED)
        return;
    if (is_revoked(before, policy_of(request), &query, &request->peer))
        end_revoked(request);
    else if (request->is_filtered)
        filters_mask_credentials(&request->filters, app_of(request), &request->host);
    else if (request->phase == REQUEST_ASKING && request->question->subject == SUBJECT_HOST &&
             decide_host(policy_of(request), &request->host).effect == EFFECT_ALLOW)
        question_grant(request->question);
}

void request_wake_origin(struct request *request)
{
    if (request->origin)
        origin_wake(request->origin);
    else if (request->phase == REQUEST_SPOOLING)
        request_advance(request);
}
