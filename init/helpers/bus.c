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

static PRINTF(2, 3) void log_line(const struct bus_user *user, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (audit_admit(user->name, "bus_line"))
        log_vfrom(BUS_NAME, format, args);
    va_end(args);
}

static enum sdk_runtime sdk_of(size_t app)
{
    return ((const struct bus_config *)self->config)->sdks[app];
}

static void identify(uid_t uid, struct bus_user *user)
{
    int app = helper_find_app(self->config, uid);

    if (app < 0) {
        snprintf(user->name, BUS_NAME_SIZE, uid == 0 ? "root" : "uid-%u", uid);
        return;
    }
    snprintf(user->name, BUS_NAME_SIZE, "%s", members[app].policy->name);
    user->identity = &members[app];
    user->usage = &self->counters->bus_apps[app];
    if (sdk_of((size_t)app) == RUNTIME_PYTHON)
        user->payloads = PAYLOAD_JSON | PAYLOAD_PYTHON_JSON;
    else if (sdk_of((size_t)app) == RUNTIME_NODE)
        user->payloads = PAYLOAD_JSON;
}

static void record_withheld(const struct bus_user *publisher, const struct bus_user *subscriber,
                            struct slice topic)
{
    struct event event;
    struct json *json = audit_begin_from(&event, BUS_NAME, "event_withheld", publisher->name);

    json_bytes(json, "topic", (const char *)topic.data, smaller(topic.length, LOGGED_TOPIC_MAX));
    json_string(json, "subscriber", subscriber->name);
    json_string(json, "reason", "the payload is not JSON that its SDK can read");
    audit_end(&event);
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

/* What the last bus still had is what its death has cost. Berth's SDKs never connect again. */
static void note_losses(size_t app)
{
    struct bus_usage *usage = &self->counters->bus_apps[app];
    bool cuts_off = usage->connections && sdk_of(app) != RUNTIME_UNSTATED;

    if (cuts_off || usage->subscriptions)
        log_warning("restart the container, unless the app connects again by itself",
                    "%s has lost its connection to the bus", members[app].policy->name);
    usage->is_cut_off |= cuts_off;
    if (usage->subscriptions > usage->subscriptions_lost)
        usage->subscriptions_lost = usage->subscriptions;
    usage->connections = usage->subscriptions = 0;
}

static void start(struct helper *helper)
{
    const struct bus_config *config = (const struct bus_config *)helper->config;
    struct bus_hooks hooks = { log_line, identify, record_withheld,
                               check,    unread,   &helper->counters->bus };

    self = helper;
    members = xalloc(helper->config->app_count * sizeof(*members));
    configure(helper);
    for (size_t i = 0; i < helper->config->app_count; i++)
        note_losses(i);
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
