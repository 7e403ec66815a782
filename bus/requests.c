#include "bus/requests.h"

#include <string.h>

#include "bus/delivery.h"

#define LOGGED_MAX    200
#define ACK_ERROR_MAX 1024

/* For "%.*s". */
#define LOGGED(slice) ((slice).length < LOGGED_MAX ? (int)(slice).length : LOGGED_MAX), (slice).data

static void charge_chores(const struct connection *connection, size_t count)
{
    connection->account->chores += (unsigned)count;
    if (count && !ev_is_active(&connection->bus->tick))
        ev_timer_again(connection->bus->loop, &connection->bus->tick);
}

static void accept_requests(struct connection *connection, size_t count)
{
    static const uint8_t success[] = { 0, 0, 0, 4, 0x32, 2, 0x08, 1 };
    uint8_t acks[QUEUE_COPY_MAX]; /* A plain publish is longer than its ack. */

    for (size_t i = 0; i < count; i++)
        memcpy(acks + i * sizeof(success), success, sizeof(success));
    delivery_send_acks(connection, &(struct batch){ acks, count * sizeof(success), count, NULL });
}

static void refuse_request(struct connection *connection, const char *error)
{
    struct frame ack = { .kind = FRAME_ACK };
    uint8_t encoded[ACK_ERROR_MAX + 16];

    ack.name = (struct slice){ (const uint8_t *)error, strnlen(error, ACK_ERROR_MAX) };
    while (ack.name.length && (error[ack.name.length] & 0xc0) == 0x80)
        ack.name.length--; /* A cut must not split a character. */
    delivery_send_acks(connection,
                       &(struct batch){ encoded, frame_encode(&ack, encoded), 1, NULL });
}

/* Only the kernel's word counts, except that root may go by any name. */
static void handle_register(const struct connection *connection, struct slice claim)
{
    const struct account *account = connection->account;
    const struct bus_hooks *hooks = &connection->bus->hooks;
    bool agrees = claim.length == strlen(account->user.name) &&
                  memcmp(claim.data, account->user.name, claim.length) == 0;

    if (account->uid == 0 && claim.length > 0) {
        hooks->log(&connection->account->user, "conn %lu registered as \"%.*s\"",
                   connection->number, LOGGED(claim));
        return;
    }
    if (!agrees && claim.length > 0)
        hooks->log(&connection->account->user,
                   "conn %lu claimed to be \"%.*s\" but the kernel says App(\"%s\")",
                   connection->number, LOGGED(claim), account->user.name);
    hooks->log(&connection->account->user, "conn %lu registered as \"%s\"", connection->number,
               account->user.name);
}

/* Returns NULL, or why the app's rules refuse it. */
static const char *check_rules(const struct connection *connection, const struct frame *frame)
{
    const struct bus_hooks *hooks = &connection->bus->hooks;
    const void *identity = connection->account->user.identity;
    const char *error = identity ? hooks->check(identity, frame->kind, frame->name) : NULL;

    if (error)
        connection->account->traffic->denied++;
    return error;
}

static const char *handle_subscribe(struct connection *connection, struct slice topic)
{
    struct bus *bus = connection->bus;
    struct account *account = connection->account;
    struct bus_usage *usage = account->user.usage;

    if (topics_find_subscription(&bus->topics, topic, connection))
        return NULL;
    if (usage->subscriptions == SUBSCRIPTIONS_MAX ||
        account->topic_bytes + topic.length > TOPIC_BYTES_MAX) {
        bus->hooks.log(&connection->account->user,
                       "conn %lu (\"%s\") is at the limit of subscriptions", connection->number,
                       account->user.name);
        return "over the limit of 4096 subscriptions, or 1 MiB of topic names, for one app";
    }
    topics_subscribe(&bus->topics, topic, connection, &connection->subscriptions);
    usage->subscriptions++;
    if (usage->subscriptions >= usage->subscriptions_lost)
        usage->subscriptions_lost = 0;
    account->topic_bytes += topic.length;
    bus->hooks.counters->subscriptions++;
    bus->hooks.log(&connection->account->user, "conn %lu (\"%s\") subscribed to \"%.*s\"",
                   connection->number, account->user.name, LOGGED(topic));
    return NULL;
}

static void unsubscribe(struct connection *connection, struct subscription *subscription)
{
    if (!subscription)
        return;
    connection->account->user.usage->subscriptions--;
    connection->account->topic_bytes -= subscription->topic->length;
    connection->bus->hooks.counters->subscriptions--;
    connection->bus->room_made = true;
    topics_unsubscribe(&connection->bus->topics, subscription);
}

void request_unsubscribe_all(struct connection *connection)
{
    while (!LIST_EMPTY(&connection->subscriptions))
        unsubscribe(connection, LIST_FIRST(&connection->subscriptions));
}

/* Plain publishes that follow on the same topic have the same verdict and the same subscribers, so
 * they travel together. */
static void extend_run(struct batch *run, size_t available, struct slice topic)
{
    size_t limit = available < QUEUE_COPY_MAX ? available : QUEUE_COPY_MAX, size;

    while (run->length < limit &&
           (size = frame_match_plain(run->bytes + run->length, limit - run->length, topic))) {
        run->length += size;
        run->frames++;
    }
}

/* An event goes to all of its subscribers at once or waits, so that each sees the same order. */
static const struct subscription *find_full(const struct topic *topic,
                                            const struct connection *publisher, size_t length)
{
    for (struct subscription *s = LIST_FIRST(&topic->subscriptions); s; s = LIST_NEXT(s, of_topic))
        if (s->connection != publisher && !delivery_has_room(s->connection, length))
            return s;
    return NULL;
}

static bool all_take_any_payload(const struct topic *topic)
{
    for (struct subscription *s = LIST_FIRST(&topic->subscriptions); s; s = LIST_NEXT(s, of_topic))
        if (s->connection->account->user.payloads != PAYLOAD_ANY)
            return false;
    return true;
}

static void fan_out(const struct topic *topic, const struct connection *publisher,
                    struct batch events, enum payload_kind kind)
{
    const struct bus_hooks *hooks = &publisher->bus->hooks;
    const struct bus_user *left_out = NULL;

    if (events.length > QUEUE_COPY_MAX)
        events.shared = block_new_shared((struct slice){ events.bytes, events.length });
    for (struct subscription *s = LIST_FIRST(&topic->subscriptions); s;
         s = LIST_NEXT(s, of_topic)) {
        const struct bus_user *user = &s->connection->account->user;

        if (s->connection == publisher)
            continue;
        if (!(user->payloads & kind))
            left_out = user;
        else if (delivery_send(s->connection, &events))
            s->connection->account->traffic->delivered += events.frames;
    }
    block_release(events.shared);
    if (left_out) {
        charge_chores(publisher, 1);
        hooks->withheld(&publisher->account->user, left_out,
                        (struct slice){ topic->name, topic->length });
    }
}

/* Events are written over the publishes that they come from, and are never longer. */
static size_t handle_publish(struct connection *publisher, struct frame *frame, uint8_t *bytes,
                             size_t available)
{
    const struct topic *topic = topics_find(&publisher->bus->topics, frame->name);
    struct batch run = { bytes, FRAME_HEADER + frame_body_length(bytes), 1, NULL };
    bool is_plain = !frame->decoded;
    bool is_opaque = !topic || all_take_any_payload(topic);

    if (is_plain && is_opaque)
        extend_run(&run, available, frame->name);
    size_t used = run.length;
    if (topic) {
        const struct subscription *full = find_full(topic, publisher, run.length);

        if (full) {
            /* It is read again whenever anyone makes room, and all but a plain payload costs. */
            charge_chores(publisher, (is_plain ? frame->name.length : used) / CHORE_BYTES);
            publisher->awaited = full->connection;
            return 0;
        }
        enum payload_kind kind = is_opaque ? PAYLOAD_OTHER : payload_classify(frame->payload);
        frame->kind = FRAME_EVENT;
        if (is_plain)
            frame_turn_into_events(bytes, run.length);
        else
            run.length = frame_encode(frame, bytes);
        fan_out(topic, publisher, run, kind);
    }
    publisher->account->traffic->published += run.frames;
    accept_requests(publisher, run.frames);
    return used;
}

static size_t dispatch(struct connection *connection, struct frame *frame, uint8_t *bytes,
                       size_t available)
{
    struct bus *bus = connection->bus;
    size_t size = FRAME_HEADER + frame_body_length(bytes);
    const char *error = NULL;

    switch (frame->kind) {
    case FRAME_REGISTER:
        handle_register(connection, frame->name);
        break;
    case FRAME_PUBLISH:
        error = check_rules(connection, frame);
        if (!error)
            return handle_publish(connection, frame, bytes, available);
        break;
    case FRAME_SUBSCRIBE:
        error = check_rules(connection, frame);
        if (!error)
            error = handle_subscribe(connection, frame->name);
        break;
    case FRAME_UNSUBSCRIBE:
        unsubscribe(connection, topics_find_subscription(&bus->topics, frame->name, connection));
        break;
    case FRAME_INVALID:
    case FRAME_EVENT:
    case FRAME_ACK:
        if (!connection->sent_garbage)
            bus->hooks.log(&connection->account->user,
                           "conn %lu sent a frame that is no request; all such are ignored",
                           connection->number);
        connection->sent_garbage = true;
        charge_chores(connection, 1);
        return size;
    }
    charge_chores(connection, 1);
    if (error)
        refuse_request(connection, error);
    else
        accept_requests(connection, 1);
    return size;
}

size_t request_handle(struct connection *connection, uint8_t *bytes, size_t available)
{
    struct frame frame;

    connection->awaited = NULL;
    if (connection->account->chores >= CHORES_AT_ONCE || !delivery_has_room_for_acks(connection))
        return 0;
    frame_decode(&frame, bytes + FRAME_HEADER, frame_body_length(bytes));
    size_t used = dispatch(connection, &frame, bytes, available);
    frame_release(&frame);
    return used;
}
