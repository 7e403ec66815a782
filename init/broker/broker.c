#include "init/broker/broker.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/broker/record.h"
#include "init/ipc/direct.h"

#define MEMORY_MIB        32
#define DESCRIPTORS_KEPT  96 /* for listeners, lookups, spare pipes and strangers */
#define DESCRIPTORS_LEAST 4

static struct app *app_with_token(struct broker *broker, const uint8_t *token, size_t length)
{
    const struct strings *tokens = &broker->config->direct.tokens;

    for (size_t i = 0; i < tokens->count; i++)
        if (dns_token_matches(tokens->items[i], token, length))
            return &broker->apps[i];
    return NULL;
}

static void on_dns_token(void *broker, int fd, const uint8_t *token, size_t length)
{
    struct app *app = app_with_token(broker, token, length);

    if (app && app->connection_count < CONNECTIONS_MAX && budget_has_descriptors(&app->budget, 1))
        connection_start(app, fd, PORT_DNS);
    else
        close(fd);
}

struct broker *broker_new(struct ev_loop *loop, const struct broker_config *config,
                          struct broker_counters *counters, struct address_pool *pools, int channel)
{
    struct broker *broker = xalloc(sizeof(*broker));

    broker->loop = loop;
    broker->counters = counters;
    broker->apps = xalloc(config->common.app_count * sizeof(*broker->apps));
    for (size_t i = 0; i < config->common.app_count; i++) {
        struct app *app = &broker->apps[i];

        app->usage = &counters->apps[i];
        app->usage->connections = 0;
        app->pool = pools ? &pools[i] : NULL;
        app->budget.descriptors_max = SIZE_MAX;
        turns_init(&app->turns, loop, &app->budget);
    }
    range_parse(config->direct.pool_range ? config->direct.pool_range : DEFAULT_ADDRESS_POOL,
                &broker->pool_range);
    lobby_init(&broker->dns_lobby, loop, on_dns_token, broker);
    questions_init(broker, channel);
    broker_configure(broker, config);
    return broker;
}

void broker_configure(struct broker *broker, const struct broker_config *config)
{
    broker->config = config;
    broker->generation++;
    upstream_free(&broker->upstream);
    broker->has_upstream =
        config->egress.upstream && !upstream_parse(&broker->upstream, config->egress.upstream);
    for (size_t i = 0; i < config->common.app_count; i++) {
        struct app *app = &broker->apps[i];

        const struct policy *before = app->policy;

        app->broker = broker;
        app->index = i;
        app->policy = config->common.apps[i].policy;
        size_t quarter = smaller((size_t)app->policy->resources.memory_mb / 4, SIZE_MAX >> 22);
        app->budget.memory_max = (quarter > MEMORY_MIB ? quarter : MEMORY_MIB) << 20;
        app->values = &config->credentials[i].values;
        app->stand_ins = &config->credentials[i].stand_ins;
        if (before)
            connections_reconsider(app, before);
    }
}

/* An app that is alone needs no share: it can only wait for itself. */
void broker_set_limits(struct broker *broker, size_t descriptors, bool sees_owners)
{
    const struct helper_app *apps = broker->config->common.apps;
    size_t count = broker->config->common.app_count, users = 0;

    broker->sees_owners = sees_owners;
    for (size_t i = 0; i < count; i++)
        users += apps[i].has_broker;
    size_t shared =
        descriptors - smaller(descriptors / 2, DESCRIPTORS_KEPT + DESCRIPTORS_LEAST * count);
    for (size_t i = 0; count > 1 && i < count; i++)
        broker->apps[i].budget.descriptors_max =
            DESCRIPTORS_LEAST + (users && apps[i].has_broker ? shared / users : 0);
}

void broker_free(struct broker *broker)
{
    lobby_clear(&broker->dns_lobby);
    connections_abort(broker);
    for (size_t i = 0; i < broker->config->common.app_count; i++) {
        origin_pool_clear(&broker->apps[i].origins, NULL);
        turns_stop(&broker->apps[i].turns);
    }
    ev_io_stop(broker->loop, &broker->channel);
    upstream_free(&broker->upstream);
    strings_free(&broker->traced);
    strings_free(&broker->used);
    free(broker->apps);
    free(broker);
}

static void turn_away(struct broker *broker, int fd, const struct app *app, unsigned status,
                      const char *reason)
{
    struct message reply = { 0 };
    AUTO_TEXT struct text out = { 0 };
    uint8_t request[4096];

    record_refusal(broker, app, reason);
    message_compose(&reply, status, "text/plain", reason);
    text_printf(&reply.head.reason, " (%s)", reason);
    http1_write_reply(&out, &reply.head, FRAMING_LENGTH, true);
    text_puts(&out, reason);
    message_free(&reply);

    /* Left unread, the request would turn the close into a reset. */
    if (recv(fd, request, sizeof(request), 0) > 0 && request[0] == DIRECT_MARK)
        send(fd, &(uint8_t){ status == 403 ? EACCES : EMFILE }, 1, MSG_NOSIGNAL);
    else
        send(fd, out.data, out.length, MSG_NOSIGNAL);
    close(fd);
}

void broker_accept(struct broker *broker, int fd, int app, enum broker_port port)
{
    if (app < 0 && poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0)
        turn_away(broker, fd, NULL, 403,
                  "this connection was closed before the broker could tell which app made it; wait "
                  "for the reply before closing");
    else if (app < 0)
        turn_away(broker, fd, NULL, 403,
                  "this connection does not come from an app; use agent-init --exec");
    else if (broker->apps[app].connection_count >= CONNECTIONS_MAX)
        turn_away(broker, fd, &broker->apps[app], 503,
                  "this app is at the limit of 2048 connections; close some");
    else if (!budget_has_descriptors(&broker->apps[app].budget, 2))
        turn_away(broker, fd, &broker->apps[app], 503, OUT_OF_DESCRIPTORS);
    else
        connection_start(&broker->apps[app], fd, port);
}

void broker_accept_dns(struct broker *broker, int fd)
{
    lobby_admit(&broker->dns_lobby, fd);
}

void broker_take_note(struct broker *broker, const struct note *note)
{
    questions_take_answer(broker, note);
}
