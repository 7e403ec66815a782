#include "init/helpers/bus.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "init/ipc/bus_config.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/os/sock_diag.h"
#include "policy/decide.h"

#define LOGGED_TOPIC_MAX 256

static const struct helper *self;

/* One for each app. A connection keeps its entry from one configuration to the next. */
static struct member {
    const struct policy *policy;
    bool has_topic_rules;
} * members;

static PRINTF(1, 2) void log_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vfrom(BUS_NAME, format, args);
    va_end(args);
}

static const void *identify(uid_t uid, char name[BUS_NAME_SIZE])
{
    int app = helper_find_app(self->config, uid);

    if (app < 0) {
        snprintf(name, BUS_NAME_SIZE, uid == 0 ? "root" : "uid-%u", uid);
        return NULL;
    }
    snprintf(name, BUS_NAME_SIZE, "%s", members[app].policy->name);
    return &members[app];
}

static const char *check(const void *identity, enum frame_kind kind, struct slice topic)
{
    static struct text name, refusal;
    const struct member *member = identity;
    const struct policy *policy = member->policy;
    enum subject subject = kind == FRAME_PUBLISH ? SUBJECT_PUBLISH : SUBJECT_SUBSCRIBE;
    struct event event;

    if (!member->has_topic_rules)
        return NULL;

    /* A NUL would hide the rest of the topic from the pattern. No pattern has this byte. */
    text_cut(&name, 0);
    text_add(&name, topic.data, topic.length);
    for (char *c = name.data; (c = memchr(c, '\0', (size_t)(name.data + name.length - c)));)
        *c = '\xff';
    struct verdict verdict = decide_subject(policy, subject, name.data);
    if (verdict.effect == EFFECT_ALLOW)
        return NULL;

    text_cut(&refusal, 0);
    rule_explain(&refusal, verdict.rule);
    struct json *json = audit_begin_from(
        &event, BUS_NAME, kind == FRAME_PUBLISH ? "publish_denied" : "subscribe_denied",
        policy->name);
    json_bytes(json, "topic", (const char *)topic.data, smaller(topic.length, LOGGED_TOPIC_MAX));
    json_string(json, "reason", refusal.data);
    audit_end(&event);
    return refusal.data;
}

/* TIOCOUTQ moves only in steps of a whole buffer, so it is the second choice. */
static size_t unread(int fd)
{
    size_t exact;
    int rough = 0;

    if (sock_diag_unread(fd, &exact))
        return exact;
    ioctl(fd, TIOCOUTQ, &rough);
    return (size_t)rough;
}

static void adopt(void *bus, int fd)
{
    bus_adopt(bus, fd);
}

static void configure(struct helper *helper)
{
    for (size_t i = 0; i < helper->config->app_count; i++) {
        const struct policy *policy = helper->config->apps[i].policy;

        members[i] = (struct member){ .policy = policy };
        for (size_t j = 0; j < policy->sandbox.rule_count; j++)
            members[i].has_topic_rules |= subject_is_topic(policy->sandbox.rules[j].subject);
    }
}

static void start(struct helper *helper)
{
    const struct bus_config *config = (const struct bus_config *)helper->config;
    struct bus_hooks hooks = { log_line, identify, check, unread, &helper->counters->bus };

    self = helper;
    members = xalloc(helper->config->app_count * sizeof(*members));
    configure(helper);
    hooks.counters->connections = hooks.counters->subscriptions = 0;
    sock_diag_open();
    helper_listen(helper, config->listener, adopt, bus_new(helper->loop, &hooks));
}

const struct helper_ops bus_helper = {
    .id = HELPER_BUS,
    .config_coder = bus_config_coder,
    .config_size = sizeof(struct bus_config),
    .handled_net = NET_BIND_TCP | NET_CONNECT_TCP,
    .start = start,
    .reconfigure = configure,
};
