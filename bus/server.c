/* Connections, and reading frames from them. An idle connection holds no buffer. */
#include "bus/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bus/delivery.h"
#include "bus/memory.h"
#include "bus/requests.h"

#define READ_SIZE ((size_t)128 << 10)

/* Larger frames are assembled in a buffer of their own. It is also all that a connection may read
 * at once when its account is near INBOUND_MAX. */
#define SMALL_FRAME_MAX 4096

static uint8_t scratch[READ_SIZE];

/* Replaces the connection's input with a copy of `bytes`, which may lie inside the old input. */
static void keep_input(struct connection *connection, const uint8_t *bytes, size_t length,
                       size_t assembling)
{
    struct account *account = connection->account;
    uint8_t *input = length ? bus_checked(malloc(assembling ? assembling : length)) : NULL;

    if (input)
        memcpy(input, bytes, length);
    free(connection->input);
    account->assembly += assembling - connection->assembling;
    account->inbound +=
        (assembling ? 0 : length) - (connection->assembling ? 0 : connection->input_length);
    connection->bus->room_made |= connection->assembling > 0;
    connection->input = input;
    connection->input_length = length;
    connection->assembling = assembling;
}

static void end_input(struct connection *connection)
{
    keep_input(connection, NULL, 0, 0);
    request_unsubscribe_all(connection);
    connection->read_closed = true;
    connection->bus->room_made = true;
    ev_io_stop(connection->bus->loop, &connection->reader);
    delivery_mark(connection);
}

static void wait_for_room(struct connection *connection)
{
    connection->waiting = true;
    TAILQ_INSERT_TAIL(&connection->bus->waiting, connection, waiting_link);
}

/* Acts on each whole frame and keeps the rest. */
static void consume(struct connection *connection, uint8_t *bytes, size_t length)
{
    uint8_t *at = bytes, *end = bytes + length;
    size_t assembling = 0;

    while (end - at >= FRAME_HEADER) {
        size_t body = frame_body_length(at), size = FRAME_HEADER + body;

        if (body > FRAME_BODY_MAX) {
            connection->bus->hooks.log(&connection->account->user,
                                       "conn %lu is closed: a frame of %zu bytes is over 8 MiB",
                                       connection->number, body);
            end_input(connection);
            return;
        }
        if ((size_t)(end - at) < size) {
            if (size > SMALL_FRAME_MAX && connection->account->assembly + size > ASSEMBLY_MAX)
                wait_for_room(connection);
            else if (size > SMALL_FRAME_MAX)
                assembling = size;
            break;
        }
        size_t used = request_handle(connection, at, (size_t)(end - at));
        if (used == 0) {
            wait_for_room(connection);
            break;
        }
        at += used;
    }
    if (at != connection->input || assembling)
        keep_input(connection, at, (size_t)(end - at), assembling);
}

/* libev reports the latest first. The SDKs do not wait for acks, so a subscription must not be
 * overtaken by a publish that came after it. */
static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct connection *connection = watcher->data;

    (void)events;
    if (connection->waiting)
        ev_io_stop(loop, watcher);
    else
        SLIST_INSERT_HEAD(&connection->bus->readable, connection, readable_link);
}

static void read_input(struct connection *connection)
{
    size_t have = connection->input_length, size = connection->assembling;
    uint8_t *buffer = size ? connection->input : scratch;

    if (!size) {
        size_t reserve = (size_t)CONNECTIONS_MAX * SMALL_FRAME_MAX + READ_SIZE;

        size = connection->account->inbound + reserve <= INBOUND_MAX ? READ_SIZE : SMALL_FRAME_MAX;
        if (have)
            memcpy(scratch, connection->input, have);
    }
    ssize_t n = recv(connection->reader.fd, buffer + have, size - have, 0);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (n <= 0) {
        end_input(connection);
        return;
    }
    have += (size_t)n;
    if (connection->assembling)
        connection->input_length = have;
    if (!connection->assembling || have == size)
        consume(connection, buffer, have);
}

/* An account outlasts its chores, or connecting anew would wipe them. */
static void free_if_unused(struct account *account)
{
    if (account->user.usage->connections == 0 && account->chores == 0) {
        LIST_REMOVE(account, link);
        free(account);
    }
}

static void close_connection(struct connection *connection)
{
    struct account *account = connection->account;

    delivery_stop(connection);
    close(connection->reader.fd);
    connection->bus->hooks.counters->connections--;
    account->user.usage->connections--;
    free_if_unused(account);
    free(connection);
}

static void flush_dirty(struct bus *bus)
{
    for (struct connection *connection; (connection = TAILQ_FIRST(&bus->dirty));) {
        TAILQ_REMOVE(&bus->dirty, connection, dirty_link);
        connection->dirty = false;
        delivery_flush(connection);
        if (connection->read_closed && connection->queue.cost == 0)
            close_connection(connection);
    }
}

static void retry_waiting(struct bus *bus)
{
    struct connection *last = TAILQ_LAST(&bus->waiting, connections), *connection = NULL;

    while (connection != last) {
        connection = TAILQ_FIRST(&bus->waiting);
        TAILQ_REMOVE(&bus->waiting, connection, waiting_link);
        connection->waiting = false;
        consume(connection, connection->input, connection->input_length);
        if (!connection->waiting && !connection->read_closed)
            ev_io_start(bus->loop, &connection->reader);
    }
}

/* Runs before the loop sleeps, so that all that one round of reads produced leaves together. */
static void on_prepare(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    struct bus *bus = watcher->data;

    (void)loop, (void)events;
    for (struct connection *connection; (connection = SLIST_FIRST(&bus->readable));) {
        SLIST_REMOVE_HEAD(&bus->readable, readable_link);
        read_input(connection);
    }
    for (flush_dirty(bus); bus->room_made; flush_dirty(bus)) {
        bus->room_made = false;
        retry_waiting(bus);
    }
}

static void on_tick(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct bus *bus = watcher->data;

    (void)events;
    ev_timer_stop(loop, watcher);
    for (struct account *account = LIST_FIRST(&bus->accounts), *next; account; account = next) {
        next = LIST_NEXT(account, link);
        account->chores = account->chores > CHORES_PER_TICK ? account->chores - CHORES_PER_TICK : 0;
        if (account->chores)
            ev_timer_again(loop, watcher);
        free_if_unused(account);
    }
    bus->room_made = true;
}

static struct account *find_account(struct bus *bus, uid_t uid)
{
    struct account *account = LIST_FIRST(&bus->accounts);

    while (account && account->uid != uid)
        account = LIST_NEXT(account, link);
    if (!account) {
        account = bus_checked(calloc(1, sizeof(*account)));
        account->uid = uid;
        account->user.payloads = PAYLOAD_ANY;
        bus->hooks.identify(uid, &account->user);
        account->traffic =
            account->user.usage ? &account->user.usage->traffic : &bus->hooks.counters->others;
        if (!account->user.usage)
            account->user.usage = &account->own_usage;
        LIST_INSERT_HEAD(&bus->accounts, account, link);
    }
    return account;
}

void bus_adopt(struct bus *bus, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        close(fd);
        return;
    }
    struct account *account = find_account(bus, peer.uid);
    if (account->user.usage->connections == CONNECTIONS_MAX) {
        bus->hooks.log(&account->user, "refused \"%s\": it is at the limit of %d connections",
                       account->user.name, CONNECTIONS_MAX);
        close(fd);
        return;
    }
    struct connection *connection = bus_checked(calloc(1, sizeof(*connection)));
    connection->bus = bus;
    connection->account = account;
    connection->number = ++bus->last_number;
    account->user.usage->connections++;
    bus->hooks.counters->connections++;
    delivery_init(connection, fd);
    ev_io_init(&connection->reader, on_readable, fd, EV_READ);
    connection->reader.data = connection;
    ev_io_start(bus->loop, &connection->reader);
}

struct bus *bus_new(struct ev_loop *loop, const struct bus_hooks *hooks)
{
    struct bus *bus = bus_checked(calloc(1, sizeof(*bus)));

    bus->loop = loop;
    bus->hooks = *hooks;
    TAILQ_INIT(&bus->waiting);
    TAILQ_INIT(&bus->dirty);
    ev_prepare_init(&bus->prepare, on_prepare);
    ev_timer_init(&bus->tick, on_tick, 0, TICK);
    bus->prepare.data = bus->tick.data = bus;
    ev_prepare_start(loop, &bus->prepare);
    return bus;
}

void bus_free(struct bus *bus)
{
    ev_prepare_stop(bus->loop, &bus->prepare);
    ev_timer_stop(bus->loop, &bus->tick);
    for (struct account *account = LIST_FIRST(&bus->accounts), *next; account; account = next) {
        next = LIST_NEXT(account, link);
        free(account);
    }
    free(bus->topics.buckets);
    free(bus);
}
