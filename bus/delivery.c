#include "bus/delivery.h"

#include <inttypes.h>
#include <sys/socket.h>

/* With this much queued for a subscriber, its publishers wait. */
#define HIGH_WATER ((size_t)256 << 10)

/* The part of OUTBOUND_MAX that events leave for acks. */
#define ACK_RESERVE ((size_t)512 << 10)

#define CHAIN_MAX       16
#define CHECK_INTERVAL  0.2
#define CHECKS_TO_STALL 5

static void charge(struct connection *connection, size_t old_cost)
{
    size_t change = connection->queue.cost - old_cost; /* Wraps when it shrinks. */

    connection->account->outbound += change;
    if (connection->stalled)
        connection->account->stalled_bytes += change;
    if (connection->queue.cost < old_cost)
        connection->bus->room_made = true;
}

static void set_stalled(struct connection *connection, bool stalled)
{
    struct bus *bus = connection->bus;

    if (stalled == connection->stalled)
        return;
    connection->stalled = stalled;
    connection->account->stalled_bytes +=
        stalled ? connection->queue.cost : -connection->queue.cost;
    bus->room_made = true;
    if (stalled)
        bus->hooks.log(&connection->account->user,
                       "conn %lu (\"%s\") has stopped reading; publishers no longer wait for it",
                       connection->number, connection->account->user.name);
    else if (connection->missed)
        bus->hooks.log(&connection->account->user,
                       "conn %lu (\"%s\") missed %" PRIu64
                       " frames, dropped while it was not reading",
                       connection->number, connection->account->user.name, connection->missed);
    if (!stalled)
        connection->missed = 0;
}

void delivery_stop(struct connection *connection)
{
    size_t old_cost = connection->queue.cost;

    set_stalled(connection, false);
    queue_clear(&connection->queue);
    charge(connection, old_cost);
    connection->write_closed = true;
    ev_io_stop(connection->bus->loop, &connection->writer);
    ev_timer_stop(connection->bus->loop, &connection->stall_timer);
}

void delivery_mark(struct connection *connection)
{
    if (!connection->dirty)
        TAILQ_INSERT_TAIL(&connection->bus->dirty, connection, dirty_link);
    connection->dirty = true;
}

void delivery_flush(struct connection *connection)
{
    struct ev_loop *loop = connection->bus->loop;
    size_t old_cost = connection->queue.cost;
    ssize_t written = queue_flush(&connection->queue, connection->writer.fd);

    charge(connection, old_cost);
    if (written < 0) {
        delivery_stop(connection);
        return;
    }
    connection->written += (size_t)written;
    if (connection->queue.cost < HIGH_WATER)
        connection->extra_acks = 0;
    if (connection->queue.cost == 0) {
        set_stalled(connection, false);
        ev_io_stop(loop, &connection->writer);
        ev_timer_stop(loop, &connection->stall_timer);
    } else if (!ev_is_active(&connection->writer)) {
        connection->consumed = SIZE_MAX;
        ev_io_start(loop, &connection->writer);
        ev_timer_again(loop, &connection->stall_timer);
    }
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct connection *connection = watcher->data;

    (void)loop, (void)events;
    set_stalled(connection, false);
    connection->idle_checks = 0;
    delivery_mark(connection);
}

/* A client that publishes from its reading thread cannot read while we make it wait, which is no
 * fault of its own. But those that wait in a circle would wait for ever. */
static bool is_held_by_us(const struct connection *connection)
{
    const struct connection *link = connection->awaited;

    for (int i = 0; link && i < CHAIN_MAX; i++)
        link = link->awaited;
    return connection->awaited && !link;
}

/* The socket turns writable only once it is mostly empty, which takes a slow reader many seconds.
 * So progress is judged by what the peer has consumed. */
static void on_check(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct connection *connection = watcher->data;
    struct bus *bus = connection->bus;
    size_t consumed = connection->written - bus->hooks.unread(connection->writer.fd);

    (void)loop, (void)events;
    if (consumed != connection->consumed)
        connection->idle_checks = 0;
    else if (!is_held_by_us(connection))
        connection->idle_checks++;
    connection->consumed = consumed;
    if (connection->stalled == (connection->idle_checks >= CHECKS_TO_STALL))
        return;
    set_stalled(connection, !connection->stalled);
    if (connection->stalled &&
        connection->account->stalled_bytes > STALLED_BYTES_MAX + HIGH_WATER) {
        bus->hooks.log(&connection->account->user,
                       "conn %lu (\"%s\") is closed: the app has left too much unread",
                       connection->number, connection->account->user.name);
        connection->account->traffic->dropped++;
        shutdown(connection->writer.fd, SHUT_RDWR);
        delivery_stop(connection);
        delivery_mark(connection);
    }
}

void delivery_init(struct connection *connection, int fd)
{
    queue_init(&connection->queue);
    ev_io_init(&connection->writer, on_writable, fd, EV_WRITE);
    ev_timer_init(&connection->stall_timer, on_check, 0, CHECK_INTERVAL);
    connection->writer.data = connection->stall_timer.data = connection;
}

bool delivery_has_room(const struct connection *connection, size_t length)
{
    return connection->stalled || connection->write_closed ||
           (connection->queue.cost < HIGH_WATER &&
            connection->account->outbound + length <= OUTBOUND_MAX - ACK_RESERVE);
}

/* Acks do not compete with events: a client that is behind may have to publish to read on. */
bool delivery_has_room_for_acks(const struct connection *connection)
{
    return connection->stalled || connection->write_closed ||
           (connection->extra_acks < HIGH_WATER && connection->account->outbound < OUTBOUND_MAX);
}

bool delivery_send(struct connection *connection, const struct batch *batch)
{
    size_t old_cost = connection->queue.cost;

    if (connection->write_closed)
        return false;
    if (connection->stalled &&
        connection->account->stalled_bytes + batch->length > STALLED_BYTES_MAX) {
        if (connection->missed == 0)
            connection->bus->hooks.log(&connection->account->user,
                                       "conn %lu (\"%s\") is not reading; dropping its frames",
                                       connection->number, connection->account->user.name);
        connection->missed += batch->frames;
        connection->account->traffic->dropped += batch->frames;
        return false;
    }
    if (batch->shared)
        queue_share(&connection->queue, batch->shared);
    else
        queue_copy(&connection->queue, batch->bytes, batch->length);
    if (connection->queue.cost != old_cost)
        charge(connection, old_cost);
    if (!ev_is_active(&connection->writer))
        delivery_mark(connection);
    return true;
}

void delivery_send_acks(struct connection *connection, const struct batch *batch)
{
    if (connection->queue.cost >= HIGH_WATER && !connection->stalled)
        connection->extra_acks += batch->length;
    delivery_send(connection, batch);
}
