#include "init/broker/judge.h"
#include "init/broker/record.h"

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

void connect_onward(struct session *session)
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

static void deny_address(struct session *session, struct address address)
{
    AUTO_FREE char *capability = capability_for_address(&address);
    char spelled[INET6_ADDRSTRLEN];

    address_format(&address, spelled);
    log_blocked_address(session, spelled);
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
