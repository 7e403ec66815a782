#include "init/broker/broker.h"

#include "init/broker/authority.h"
#include "init/broker/judge.h"
#include "init/broker/record.h"
#include "init/log/log.h"
#include "init/os/sock_diag.h"
#include "policy/policy_json.h"

#define CONNECTIONS_MAX 2048

struct broker broker;

static const struct service *self;

static struct caller *identify(int fd)
{
    uid_t uid;

    if (!broker.boot_answer && service_is_foreign_app(self, fd))
        return NULL;
    if (!broker.identifies_callers)
        return broker.callers;
    const struct service_app *app =
        sock_diag_peer_owner(fd, &uid) ? service_find_app(self, uid) : NULL;
    return app ? &broker.callers[app - self->apps] : NULL;
}

static void turn_away(int fd, const struct caller *caller, unsigned status, const char *reason)
{
    log_refusal(caller, reason);
    reply_and_close(fd, status, reason);
}

static void adopt(struct listener *listener, int fd)
{
    struct caller *caller = identify(fd);

    if (!caller)
        turn_away(fd, NULL, 403,
                  "this connection does not come from an app; use agent-init --exec");
    else if (caller->connections >= CONNECTIONS_MAX)
        turn_away(fd, caller, 503, "this app is at the limit of 2048 connections; close some");
    else
        session_start(fd, caller, listener->context);
}

static void load_callers(const struct service *service)
{
    const struct node *apps = node_get(service->config, "apps");

    broker.callers = xalloc(service->app_count * sizeof(*broker.callers));
    for (size_t i = 0; i < service->app_count; i++) {
        const struct node *swaps = node_get(apps->items[i], "swaps");
        struct caller *caller = &broker.callers[i];

        caller->index = i;
        caller->policy = service->apps[i].policy;
        for (size_t j = 0; j < node_count(swaps); j++) {
            strings_adopt(&caller->values, node_exact(node_get(swaps->items[j], "value")));
            strings_adopt(&caller->stand_ins, node_exact(node_get(swaps->items[j], "standIn")));
        }
    }
}

static void load_routes(const struct node *config)
{
    static struct upstream upstream;
    static struct host github;
    AUTO_FREE char *url = node_exact(node_get(config, "upstream"));
    AUTO_FREE char *roots = node_exact(node_get(config, "roots"));
    AUTO_FREE char *github_roots = node_exact(node_get(config, "githubRoots"));
    const char *github_host = node_string(config, "github");

    if (url && !upstream_parse(&upstream, url))
        broker.upstream = &upstream;
    if (github_host && !host_parse(&github, github_host, strlen(github_host), 443))
        broker.github = &github;
    broker.bypass = node_exact(node_get(config, "bypass"));
    tls_trust(roots, github_roots);
    authority_adopt(node_string(config, "caKey"));
}

static char *write_boot_answer(const struct node *config)
{
    const struct caller *caller = broker.callers;
    struct text answer = { 0 };
    struct json json = { .out = &answer };

    json_open_map(&json, NULL);
    policy_export(&json, "policy", caller->policy);
    json_string(&json, "ca", node_string(config, "caCertificate"));
    json_open_map(&json, "standIns");
    for (size_t i = 0; i < caller->stand_ins.count; i++)
        json_string(&json, caller->policy->sandbox.credentials[i].name, caller->stand_ins.items[i]);
    json_close(&json);
    json_close(&json);
    return text_take(&answer);
}

void broker_service(struct service *service)
{
    static const char *const resolver_files[] = { "/etc/hosts", "/etc/resolv.conf",
                                                  "/etc/nsswitch.conf", "/dev/urandom" };
    const struct node *config = service->config;
    int listener = (int)node_number(config, "listener");
    int github_listener = (int)node_number(config, "githubListener");

    self = service;
    service->on_note = question_take_answer;
    broker = (struct broker){
        .loop = service->loop,
        .counters = &service->counters->broker,
        .identifies_callers = node_number(config, "identifiesCallers"),
        .can_ask = node_number(config, "canAsk"),
        .notes_denied = node_number(config, "notesDenied"),
        .traces_denials = node_number(config, "tracesDenials"),
        .notes_used = node_number(config, "notesUsed"),
    };
    broker.counters->connections = 0;
    load_callers(service);
    load_routes(config);
    if (node_number(config, "servesContainers"))
        broker.boot_answer = write_boot_answer(config);
    if (broker.identifies_callers && !(sock_diag_open() && sock_diag_sees_listener(listener)))
        log_error("run modprobe tcp_diag on the host, or use a kernel with CONFIG_INET_DIAG",
                  "the broker cannot ask the kernel which app is calling, so it refuses them all");
    for (size_t i = 0; i < COUNT_OF(resolver_files); i++)
        service_allow_path(service, resolver_files[i], FS_READ_FILE);
    service_listen(service, listener, adopt, NULL);
    if (github_listener >= 0)
        service_listen(service, github_listener, adopt, GITHUB_HOST);
}
