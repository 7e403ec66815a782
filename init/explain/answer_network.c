/* Hosts, requests and ports. No name is looked up, so an answer needs no network. */
#include "init/explain/answer_network.h"

#include "init/confine/landlock.h"
#include "init/os/sysctl.h"
#include "policy/decide.h"
#include "policy/egress.h"

/* The capability that names the port, or else the one that opens every port. */
static const struct capability *find_port(const struct policy *policy, enum mechanism mechanism,
                                          uint16_t port)
{
    const struct capability *any = NULL;

    EACH_CAPABILITY (capability, policy) {
        const struct right *right = capability_right(capability, mechanism);
        const struct right *connect = capability_right(capability, MECHANISM_CONNECT);

        if (right && right->port == port)
            return capability;
        if (connect && connect->port == 0)
            any = capability;
    }
    return any;
}

static void allow_port(struct answer *answer, const struct policy *policy, enum mechanism mechanism,
                       uint16_t port)
{
    const struct capability *grant = find_port(policy, mechanism, port);

    if (grant)
        answer_granted(answer, grant);
    else
        answer_with(answer, EFFECT_ALLOW, "port %u is granted implicitly", port);
}

static void answer_address(struct answer *answer, const struct sandbox_view *view,
                           const struct address *address)
{
    char spelled[INET6_ADDRSTRLEN];

    if (decide_address(view->boundary.policy, address))
        return;
    address_format(address, spelled);
    if (address_classify(address) == ADDRESS_FORBIDDEN) {
        answer_with(answer, EFFECT_DENY, "%s is an address that no capability opens", spelled);
        return;
    }
    AUTO_FREE char *capability = capability_for_address(address);
    answer_with(answer, EFFECT_DENY, "%s is a private address", spelled);
    answer_missing(answer, view, capability);
}

/* The host and the request are two questions, and each is approved by itself. */
static void consider_approvals(struct answer *answer, const struct sandbox_view *view,
                               const struct egress_query *query, const char *target)
{
    const struct policy *policy = view->boundary.policy;
    AUTO_FREE char *capability = capability_for_host(query->host);
    AUTO_TEXT struct text request = { 0 };
    struct egress_query later = *query;

    if (answer->effect != EFFECT_ASK || (decide_host(policy, query->host).effect == EFFECT_ASK &&
                                         !strings_has(&view->approved, capability)))
        return;
    later.host_is_approved = true;
    AUTO_EGRESS_VERDICT struct egress_verdict verdict = decide_egress(policy, &later);
    if (verdict.effect == EFFECT_ALLOW) {
        answer_if_approved(answer, view, capability);
        return;
    }
    text_printf(&request, "%s ", query->method);
    host_format_scope(&request, query->host);
    text_puts(&request, target);
    answer_if_approved(answer, view, request.data);
}

static void answer_brokered(struct answer *answer, const struct sandbox_view *view,
                            const struct egress_query *query)
{
    AUTO_EGRESS_VERDICT struct egress_verdict verdict = decide_egress(view->boundary.policy, query);
    const struct host *host = query->host;
    AUTO_FREE char *capability = capability_for_host(host);

    if (verdict.grant)
        answer_granted(answer, verdict.grant);
    switch (verdict.cause) {
    case EGRESS_BY_POLICY:
        answer_by_rule(answer, verdict.rule);
        consider_approvals(answer, view, query, text_string(&verdict.target));
        break;
    case EGRESS_NOT_GRANTED:
        answer_with(answer, EFFECT_DENY, "no capability grants %s on port %u", host->name,
                    host->port);
        answer_missing(answer, view, capability);
        break;
    case EGRESS_GITHUB_IN_CLEAR:
        answer_with(answer, EFFECT_DENY, "no capability grants %s on port %u%s", host->name,
                    host->port, host->port == 443 ? " without TLS" : "");
        text_puts(&answer->fix, "use port 443, where the broker judges each request");
        break;
    case EGRESS_GITHUB_NO_ROUTE:
        answer_with(answer, EFFECT_DENY, "no github: capability covers this path");
        break;
    case EGRESS_GITHUB_NO_SCOPE:
        answer_with(answer, EFFECT_DENY, "it needs %s", verdict.github_scope.data);
        answer_missing(answer, view, verdict.github_scope.data);
        break;
    case EGRESS_UNSAFE_REQUEST:
        answer_with(answer, EFFECT_DENY, "%s", verdict.fault);
        break;
    }
    if (answer->effect != EFFECT_DENY && host->is_address)
        answer_address(answer, view, &host->address);
}

static bool goes_direct(const struct boundary *boundary, uint16_t port)
{
    return boundary->network == NETWORK_OPEN ||
           (boundary->network == NETWORK_PORTS && ports_has(&boundary->connect_ports, port));
}

/* The broker's word is the last only if the app cannot go around it. */
static void consider_direct_route(struct answer *answer, const struct sandbox_view *view,
                                  uint16_t port)
{
    const struct boundary *boundary = &view->boundary;

    if (goes_direct(boundary, port)) {
        if (answer->effect != EFFECT_ALLOW) {
            answer->rule = NULL;
            allow_port(answer, boundary->policy, MECHANISM_CONNECT, port);
        }
        if (policy_needs_broker(boundary->policy))
            answer_note(answer,
                        "the app can connect to port %u directly, so the broker's rules are "
                        "unenforced",
                        port);
    } else if (answer->effect != EFFECT_ALLOW) {
        answer_relying_on(answer, view, network_guarantee(boundary));
    }
}

const char *answer_host(struct answer *answer, const struct sandbox_view *view, const char *scope)
{
    struct host host;

    if (host_parse(&host, scope, strlen(scope), 443))
        return "does not name one host, like network:host:example.com or "
               "network:host:example.com:8443";
    answer_brokered(answer, view, &(struct egress_query){ .host = &host });
    if (answer->effect != EFFECT_DENY && (host_is_github(view->boundary.policy, &host) ||
                                          host_has_request_rules(view->boundary.policy, &host)))
        answer_note(answer, "each request is judged too; ask with \"request:GET %s/PATH\"", scope);
    consider_direct_route(answer, view, host.port);
    return NULL;
}

void answer_github(struct answer *answer, const struct sandbox_view *view, const char *request)
{
    const struct policy *policy = view->boundary.policy;
    struct host host = { .name = GITHUB_HOST, .port = 443 };
    struct verdict verdict = decide_host(policy, &host);

    if (verdict.grant && !policy_guards_github(policy)) {
        answer_granted(answer, verdict.grant);
        answer_note(answer,
                    "with no github: capability, requests to " GITHUB_HOST " are not judged");
    } else {
        answer_declared(answer, view, request);
    }
    if (answer->effect == EFFECT_ALLOW && verdict.effect != EFFECT_ALLOW)
        answer_by_rule(answer, verdict.rule);
    consider_direct_route(answer, view, host.port);
}

const char *answer_http(struct answer *answer, const struct sandbox_view *view, const char *request)
{
    AUTO_FREE char *method = xstrndup(request, strcspn(request, " "));
    const char *place = request + strlen(method) + (request[strlen(method)] == ' ');
    bool is_plain = starts_with(place, "http://");
    struct host host;

    if (is_plain || starts_with(place, "https://"))
        place = strchr(place, '/') + 2;
    const char *path = strchr(place, '/') ? strchr(place, '/') : "/";
    if (!made_of(method, UPPERCASE "-") ||
        host_parse(&host, place, strcspn(place, "/"), is_plain ? 80 : 443))
        return "is not like \"request:DELETE api.example.com/items/1\"";
    answer_brokered(answer, view,
                    &(struct egress_query){ &host, .method = method, .target = path,
                                            .is_secure = !is_plain,
                                            .has_upstream = view->boundary.has_upstream });
    consider_direct_route(answer, view, host.port);
    return NULL;
}

static void deny_port(struct answer *answer, const struct sandbox_view *view,
                      const struct capability *request)
{
    const struct boundary *boundary = &view->boundary;
    bool is_direct = request->right.mechanism == MECHANISM_CONNECT && request->right.port;
    AUTO_FREE char *brokered = xformat("network:host:HOST:%u", request->right.port);

    answer_with(answer, EFFECT_DENY, "no capability grants it");
    if (is_direct && policy_find(boundary->policy, MECHANISM_LOOPBACK)) {
        text_printf(&answer->fix, "grant %s, since network:localhost rules out direct ports",
                    brokered);
    } else {
        answer_missing(answer, view, request->text);
        if (is_direct)
            text_printf(&answer->fix, " (any host), or %s (one host, through the broker)",
                        brokered);
    }
    if (request->right.mechanism == MECHANISM_BIND && boundary->guarded && boundary->abi < ABI_TCP)
        answer_note(answer, "bind() succeeds on this kernel, but no other machine can connect");
    answer_relying_on(answer, view, network_guarantee(boundary));
}

static void consider_low_port(struct answer *answer, uint16_t port)
{
    unsigned long first = sysctl_number("net/ipv4/ip_unprivileged_port_start");

    if (port >= first)
        return;
    answer_with(answer, EFFECT_DENY, "the policy allows it, but ports below %lu need a privilege",
                first);
    text_puts(&answer->fix,
              "use a higher port, or set the sysctl net.ipv4.ip_unprivileged_port_start to 0");
}

const char *answer_network(struct answer *answer, const struct sandbox_view *view,
                           const struct capability *request)
{
    const struct boundary *boundary = &view->boundary;
    const struct capability *localhost = policy_find(boundary->policy, MECHANISM_LOOPBACK);
    const struct ports *ports = request->right.mechanism == MECHANISM_BIND
                                    ? &boundary->bind_ports
                                    : &boundary->connect_ports;

    if (request->right.mechanism == MECHANISM_RANGE) {
        struct range range;

        if (!range_parse(request->scope, &range) || range.bits != 128)
            return "does not name one address, like network:private:10.0.0.5";
        answer_with(answer, EFFECT_ALLOW, "a granted host may resolve to it");
        answer_address(answer, view, &range.first);
    } else if (request->void_scope) {
        return request->right.mechanism == MECHANISM_LOOPBACK ? "takes only the scope *"
                                                              : "does not name a port";
    } else if (boundary->network == NETWORK_OPEN ||
               (request->right.port && ports_has(ports, request->right.port))) {
        allow_port(answer, boundary->policy, request->right.mechanism, request->right.port);
        if (boundary->guarded && request->right.mechanism == MECHANISM_CONNECT)
            answer_note(answer, "only on loopback, where the broker listens");
    } else if (localhost && request->right.mechanism != MECHANISM_CONNECT) {
        answer_granted(answer, localhost);
        answer_note(answer, "it is for the app's own processes to connect to");
    } else {
        deny_port(answer, view, request);
    }
    if (request->right.mechanism == MECHANISM_BIND && answer->effect == EFFECT_ALLOW)
        consider_low_port(answer, request->right.port);
    return NULL;
}
