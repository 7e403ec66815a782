#include "init/broker/hello.h"
#include "init/broker/judge.h"
#include "init/broker/record.h"

void deny_host(struct session *session, const char *reason)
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

void deny_dedicated_host(struct session *session)
{
    deny_host(session, "it is reached only over HTTPS on port 443, where each request is judged");
    log_dedicated_host(session);
}

void judge_bad_host(struct session *session, const char *fault)
{
    AUTO_FREE char *reason = xformat("the host %s", fault);

    log_refusal(session->caller, reason);
    reply_refusal(session, 400, "%s", reason);
}

bool passes_host(struct session *session)
{
    struct verdict verdict = decide_host(policy_of(session), &session->host);

    session->host_is_logged = false;
    if (!verdict.grant && host_is_github(policy_of(session), &session->host))
        deny_dedicated_host(session);
    else if (!verdict.grant)
        deny_host(session, NULL);
    return verdict.grant && passes_rule(session, verdict);
}

void go_inside(struct session *session)
{
    reply_established(session);
    session->is_inside = true;
    session_enter(session, PHASE_OPENING);
}

/* As in Berth, GitHub's tunnel opens with no lookup, so that a denial needs no network. */
void open_tunnel(struct session *session)
{
    if (host_is_github(policy_of(session), &session->host))
        go_inside(session);
    else
        connect_onward(session);
}

void judge_tunnel(struct session *session)
{
    if (session->at_github_port && !host_is_github(policy_of(session), &session->host)) {
        log_github_connect_denied(session);
        reply_refusal(session, 403,
                      "this port is for " GITHUB_HOST " alone, and needs a github: capability");
        return;
    }
    if (session->at_github_port)
        session->host.port = 443;
    if (passes_host(session))
        open_tunnel(session);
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
