#include "init/helpers/broker.h"

#include "init/broker/authority.h"
#include "init/broker/broker.h"
#include "init/broker/judge.h"
#include "init/broker/record.h"
#include "init/ipc/broker_config.h"
#include "init/ipc/remote_boot.h"
#include "init/log/log.h"
#include "init/os/sock_diag.h"

#define CONNECTIONS_MAX 2048

struct broker broker;

static const struct helper *self;

static struct caller *identify(int fd)
{
    uid_t uid;

    if (!broker.boot_answer && helper_is_foreign_app(self, fd))
        return NULL;
    if (!broker.identifies_callers)
        return broker.callers;
    int app = sock_diag_peer_owner(fd, &uid) ? helper_find_app(self->config, uid) : -1;
    return app < 0 ? NULL : &broker.callers[app];
}

static void turn_away(int fd, const struct caller *caller, unsigned status, const char *reason)
{
    log_refusal(caller, reason);
    reply_and_close(fd, status, reason);
}

static void adopt(void *context, int fd)
{
    struct caller *caller = identify(fd);

    if (!caller)
        turn_away(fd, NULL, 403,
                  "this connection does not come from an app; use agent-init --exec");
    else if (caller->connections >= CONNECTIONS_MAX)
        turn_away(fd, caller, 503, "this app is at the limit of 2048 connections; close some");
    else
        session_start(fd, caller, context);
}

static void configure(struct helper *helper)
{
    static struct upstream upstream;
    static struct host github;
    const struct broker_config *config = (const struct broker_config *)helper->config;
    const struct egress *egress = &config->egress;

    broker.identifies_callers = config->identifies_callers;
    broker.can_ask = config->can_ask;
    broker.notes_denied = config->notes_denied;
    broker.traces_denials = config->traces_denials;
    broker.notes_used = config->notes_used;
    for (size_t i = 0; i < config->common.app_count; i++) {
        broker.callers[i].index = i;
        broker.callers[i].policy = config->common.apps[i].policy;
        broker.callers[i].values = config->credentials[i].values;
        broker.callers[i].stand_ins = config->credentials[i].stand_ins;
    }
    if (egress->upstream && !upstream_parse(&upstream, egress->upstream))
        broker.upstream = &upstream;
    if (egress->github && !host_parse(&github, egress->github, strlen(egress->github), 443))
        broker.github = &github;
    broker.bypass = egress->bypass;
}

static void start(struct helper *helper)
{
    static const char *const resolver_files[] = { "/etc/hosts", "/etc/resolv.conf",
                                                  "/etc/nsswitch.conf", "/dev/urandom" };
    const struct broker_config *config = (const struct broker_config *)helper->config;

    self = helper;
    broker.loop = helper->loop;
    broker.counters = &helper->counters->broker;
    broker.counters->connections = 0;
    broker.callers = xalloc(config->common.app_count * sizeof(*broker.callers));
    configure(helper);
    tls_trust(config->egress.roots_path, config->egress.github_roots_path);
    authority_adopt(config->ca_key);
    if (config->serves_containers) {
        struct remote_boot boot = { config->common.apps->policy, config->ca_certificate,
                                    config->credentials->stand_ins };
        struct text answer = { 0 };

        codec_write(&(struct json){ .out = &answer }, NULL, remote_boot_coder, &boot);
        broker.boot_answer = text_take(&answer);
    }
    if (broker.identifies_callers &&
        !(sock_diag_open() && sock_diag_sees_listener(config->listener)))
        log_error("run modprobe tcp_diag on the host, or use a kernel with CONFIG_INET_DIAG",
                  "the broker cannot ask the kernel which app is calling, so it refuses them all");
    for (size_t i = 0; i < COUNT_OF(resolver_files); i++)
        helper_allow_path(helper, resolver_files[i], FS_READ_FILE);
    helper_listen(helper, config->listener, adopt, NULL);
    if (config->github_listener >= 0)
        helper_listen(helper, config->github_listener, adopt, GITHUB_HOST);
}

const struct helper_ops broker_helper = {
    .id = HELPER_BROKER,
    .config_coder = broker_config_coder,
    .config_size = sizeof(struct broker_config),
    .handled_net = NET_BIND_TCP,
    .start = start,
    .reconfigure = configure,
    .on_note = question_take_answer,
};
