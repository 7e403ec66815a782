#include "init/broker/judge.h"
#include "init/broker/record.h"
#include "policy/net/target.h"

char *describe_request(const struct session *session)
{
    struct text request = { 0 };

    text_printf(&request, "%s ", http_method(&session->exchange->request));
    host_format_scope(&request, &session->host);
    text_puts(&request, text_string(&session->exchange->target));
    return text_take(&request);
}

void deny_request(struct session *session, const char *reason)
{
    AUTO_FREE char *request = describe_request(session);

    log_request(session, reason);
    note_denied(session, request);
    reply_refusal(session, 403, "%s", reason);
}

static bool is_override(const char *header)
{
    static const char *const overrides[] = { "x-http-method-override", "x-http-method",
                                             "x-method-override", "x-original-url",
                                             "x-rewrite-url" };

    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (http_name_reads_as(header, overrides[i]))
            return true;
    return false;
}

/* These would show the broker's own headers to the app, or make the origin read another method or
 * path than the one that was judged. */
static const char *request_fault(const struct session *session)
{
    const struct http *request = &session->exchange->request;
    const struct policy *policy = policy_of(session);

    if (request->parser.method == HTTP_CONNECT)
        return "CONNECT is refused inside an inspected tunnel";
    if (request->parser.method == HTTP_TRACE &&
        (broker.upstream || host_takes_credentials(policy, &session->host)))
        return "TRACE is refused here, since it echoes credentials";
    if (!host_is_github(policy, &session->host) && !host_has_request_rules(policy, &session->host))
        return NULL;
    for (size_t i = 0; i < request->header_count; i++)
        if (is_override(request->headers[i].name.data))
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

    log_github_request(session, routed ? exchange->target.data : raw,
                       routed ? needed.data : "(no route)", allowed);
    if (allowed)
        return true;

    AUTO_FREE char *message = routed
                                  ? xformat("denied: this app lacks the capability %s", needed.data)
                                  : xformat("denied: no capability covers the path %s", raw);
    struct json reply = { .out = &body };
    json_open_map(&reply, NULL);
    json_string(&reply, "message", message);
    json_close(&reply);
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
    deny_request(session, TARGET_UNCLEAR);
    return false;
}

void admit_request(struct session *session)
{
    const struct policy *policy = policy_of(session);

    if (host_has_request_rules(policy, &session->host) ||
        host_takes_credentials(policy, &session->host))
        log_request(session, NULL);
    connect_onward(session);
}

void judge_path(struct session *session)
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
        admit_request(session);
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
