/* The context bus as a service: its log, who its clients are, and the rules on topics. */
#include <stdio.h>
#include <sys/ioctl.h>

#include "init/helpers/helper.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/os/sock_diag.h"
#include "policy/decide.h"

#define LOGGED_TOPIC_MAX 256

static const struct service *self;

static PRINTF(1, 2) void log_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_from("context-bus", format, args);
    va_end(args);
}

static const void *identify(uid_t uid, char name[BUS_NAME_SIZE])
{
    const struct service_app *app = service_find_app(self, uid);

    if (app)
        snprintf(name, BUS_NAME_SIZE, "%s", app->policy->name);
    else
        snprintf(name, BUS_NAME_SIZE, uid == 0 ? "root" : "uid-%u", uid);
    for (size_t i = 0; app && i < app->policy->sandbox.rule_count; i++)
        if (app->policy->sandbox.rules[i].subject >= SUBJECT_PUBLISH)
            return app->policy;
    return NULL;
}

static const char *check(const void *identity, enum frame_kind kind, struct slice topic)
{
    static struct text name, refusal;
    const struct policy *policy = identity;
    enum subject subject = kind == FRAME_PUBLISH ? SUBJECT_PUBLISH : SUBJECT_SUBSCRIBE;
    struct event event;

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
        &event, "context-bus", kind == FRAME_PUBLISH ? "publish_denied" : "subscribe_denied",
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

static void adopt(struct listener *listener, int fd)
{
    bus_adopt((struct bus *)listener->context, fd);
}

void bus_service(struct service *service)
{
    struct bus_hooks hooks = { log_line, identify, check, unread, &service->counters->bus };

    self = service;
    hooks.counters->connections = hooks.counters->subscriptions = 0;
    sock_diag_open();
    service_listen(service, (int)node_number(service->config, "listener"), adopt,
                   bus_new(service->loop, &hooks));
}
