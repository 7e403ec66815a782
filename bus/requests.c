/* What each frame from a client does. */
#include <string.h>

#include "bus/connection.h"

#define LOGGED_MAX    200
#define ACK_ERROR_MAX 1024

/* For "%.*s". */
#define LOGGED(slice) ((slice).length < LOGGED_MAX ? (int)(slice).length : LOGGED_MAX), (slice).data

static void acknowledge(struct connection *connection, const char *error)
{
    static const uint8_t success[] = { 0, 0, 0, 4, 0x32, 2, 0x08, 1 };
    uint8_t encoded[ACK_ERROR_MAX + 16];

    if (!error) {
        delivery_send(connection, success, sizeof(success), NULL);
        return;
    }
    struct frame ack = { .kind = FRAME_ACK };
    ack.name = (struct slice){ (const uint8_t *)error, strnlen(error, ACK_ERROR_MAX) };
    while (ack.name.length && (error[ack.name.length] & 0xc0) == 0x80)
        ack.name.length--; /* A cut must not split a character. */
    delivery_send(connection, encoded, frame_encode(&ack, encoded), NULL);
}

/* Only the kernel's word counts, except that root may go by any name. */
static void handle_register(const struct connection *connection, struct slice claim)
{
    const struct account *account = connection->account;
    const struct bus_hooks *hooks = &connection->bus->hooks;
    bool agrees = claim.length == strlen(account->name) &&
                  memcmp(claim.data, account->name, claim.length) == 0;

    if (account->uid == 0 && claim.length > 0) {
        hooks->log("conn %lu registered as \"%.*s\"", connection->number, LOGGED(claim));
        return;
    }
    if (!agrees && claim.length > 0)
        hooks->log("conn %lu claimed to be \"%.*s\" but the kernel says App(\"%s\")",
                   connection->number, LOGGED(claim), account->name);
    hooks->log("conn %lu registered as \"%s\"", connection->number, account->name);
}

static const char *handle_subscribe(struct connection *connection, struct slice topic)
{
    struct bus *bus = connection->bus;
    struct account *account = connection->account;

    if (topics_find_subscription(&bus->topics, topic, connection))
        return NULL;
    if (account->subscriptions == SUBSCRIPTIONS_MAX ||
        account->topic_bytes + topic.length > TOPIC_BYTES_MAX) {
        bus->hooks.log("conn %lu (\"%s\") is at the limit of subscriptions", connection->number,
                       account->name);
        return "over the limit of 4096 subscriptions, or 1 MiB of topic names, for one app";
    }
    topics_subscribe(&bus->topics, topic, connection, &connection->subscriptions);
    account->subscriptions++;
    account->topic_bytes += topic.length;
    bus->hooks.counters->subscriptions++;
    bus->hooks.log("conn %lu (\"%s\") subscribed to \"%.*s\"", connection->number, account->name,
                   LOGGED(topic));
    return NULL;
}

static void unsubscribe(struct connection *connection, struct subscription *subscription)
{
    if (!subscription)
        return;
    connection->account->subscriptions--;
    connection->account->topic_bytes -= subscription->topic->length;
    connection->bus->hooks.counters->subscriptions--;
    topics_unsubscribe(&connection->bus->topics, subscription);
}

void request_forget(struct connection *connection)
{
    while (!LIST_EMPTY(&connection->subscriptions))
        unsubscribe(connection, LIST_FIRST(&connection->subscriptions));
}

/* An event goes to all of its subscribers at once or waits, so that each sees the same order.
 * It is never larger than the publish that it came from. */
static bool handle_publish(struct connection *publisher, struct frame *frame, size_t size_bound)
{
    struct bus *bus = publisher->bus;
    struct topic *topic = topics_find(&bus->topics, frame->name);
    struct subscription *first = topic ? LIST_FIRST(&topic->subscriptions) : NULL;
    uint8_t small[QUEUE_COPY_MAX];

    for (struct subscription *s = first; s; s = LIST_NEXT(s, of_topic))
        if (s->connection != publisher && !delivery_has_room(s->connection, size_bound))
            return false;
    bus->hooks.counters->published++;
    if (!first)
        return true;

    frame->kind = FRAME_EVENT;
    struct block *shared =
        size_bound > sizeof(small) ? block_new_shared(frame_encode(frame, NULL)) : NULL;
    size_t length = frame_encode(frame, shared ? shared->data : small);
    for (struct subscription *s = first; s; s = LIST_NEXT(s, of_topic))
        if (s->connection != publisher)
            bus->hooks.counters->delivered += delivery_send(s->connection, small, length, shared);
    block_release(shared);
    return true;
}

static bool dispatch(struct connection *connection, struct frame *frame, size_t length)
{
    struct bus *bus = connection->bus;
    const void *identity = connection->account->identity;
    const char *error = NULL;

    if (frame->kind == FRAME_INVALID || frame->kind >= FRAME_EVENT) {
        bus->hooks.log("conn %lu sent a frame that is no request; ignored", connection->number);
        return true;
    }
    if (identity && (frame->kind == FRAME_PUBLISH || frame->kind == FRAME_SUBSCRIBE))
        error = bus->hooks.check(identity, frame->kind, frame->name);

    if (error)
        bus->hooks.counters->denied++;
    else if (frame->kind == FRAME_REGISTER)
        handle_register(connection, frame->name);
    else if (frame->kind == FRAME_SUBSCRIBE)
        error = handle_subscribe(connection, frame->name);
    else if (frame->kind == FRAME_UNSUBSCRIBE)
        unsubscribe(connection, topics_find_subscription(&bus->topics, frame->name, connection));
    else if (!handle_publish(connection, frame, FRAME_HEADER + length))
        return false;
    acknowledge(connection, error);
    return true;
}

bool request_handle(struct connection *connection, const uint8_t *body, size_t length)
{
    struct frame frame;

    if (!delivery_has_room(connection, 0))
        return false; /* for the ack */
    frame_decode(&frame, body, length);
    bool handled = dispatch(connection, &frame, length);
    frame_release(&frame);
    return handled;
}
