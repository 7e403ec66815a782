/* Frames through the real server. The input is a run of writes by three clients, each write being
 * a client's number, a count, and that many bytes. Each request gets one ack, each event delivered
 * arrives whole, and nothing is left once the clients have gone. */
#include <sys/socket.h>
#include <unistd.h>

#include "bus/server.h"
#include "tests/fuzz/fuzz.h"

#define CLIENTS        3
#define ROUNDS_AT_ONCE 20
#define ROUNDS_MAX     10000

static bool takes_only_json;

struct peer {
    int fd;
    struct text sent, received;
};

static PRINTF(2, 3) void format_and_drop(const struct bus_user *user, const char *format, ...)
{
    AUTO_TEXT struct text line = { 0 };
    va_list args;

    (void)user;
    va_start(args, format);
    text_vprintf(&line, format, args);
    va_end(args);
}

static void identify(uid_t uid, struct bus_user *user)
{
    (void)uid;
    memcpy(user->name, "app", sizeof("app"));
    user->identity = user;
    user->payloads = takes_only_json ? PAYLOAD_JSON : PAYLOAD_ANY;
}

static void ignore_withheld(const struct bus_user *publisher, const struct bus_user *subscriber,
                            struct slice topic)
{
    (void)publisher, (void)subscriber, (void)topic;
    HOLDS(takes_only_json);
}

static bool is_forbidden(struct slice topic)
{
    return topic.length > 0 && topic.data[0] == '!';
}

static const char *check(const void *identity, enum frame_kind kind, struct slice topic)
{
    (void)identity, (void)kind;
    return is_forbidden(topic) ? "denied" : NULL;
}

static size_t nothing_unread(int fd)
{
    (void)fd;
    return 0;
}

static void run_round(struct ev_loop *loop, struct peer peers[CLIENTS])
{
    char chunk[4096];

    ev_run(loop, EVRUN_NOWAIT);
    for (struct peer *peer = peers; peer < peers + CLIENTS; peer++)
        for (ssize_t n; (n = read(peer->fd, chunk, sizeof(chunk))) > 0;)
            text_add(&peer->received, chunk, (size_t)n);
}

/* Counts the whole frames by kind, and returns how many bytes follow them. */
static size_t count_frames(const struct text *stream, size_t counts[FRAME_ACK + 1])
{
    const uint8_t *at = (const uint8_t *)text_string(stream);
    size_t left = stream->length;

    while (left >= FRAME_HEADER && frame_body_length(at) <= left - FRAME_HEADER) {
        size_t length = frame_body_length(at);
        struct frame frame;

        frame_decode(&frame, at + FRAME_HEADER, length);
        counts[frame.kind]++;
        if (frame.kind == FRAME_PUBLISH) /* The server sizes an event's buffer by this. */
            HOLDS(frame_encode(&frame, NULL) <= FRAME_HEADER + length);
        frame_release(&frame);
        at += FRAME_HEADER + length;
        left -= FRAME_HEADER + length;
    }
    return left;
}

/* Returns how many events the client got. */
static size_t check_replies(const struct peer *peer)
{
    size_t sent[FRAME_ACK + 1] = { 0 }, received[FRAME_ACK + 1] = { 0 };

    count_frames(&peer->sent, sent);
    HOLDS(count_frames(&peer->received, received) == 0);
    HOLDS(received[FRAME_ACK] == sent[FRAME_REGISTER] + sent[FRAME_PUBLISH] +
                                     sent[FRAME_SUBSCRIBE] + sent[FRAME_UNSUBSCRIBE]);
    for (enum frame_kind kind = FRAME_INVALID; kind < FRAME_EVENT; kind++)
        HOLDS(received[kind] == 0);
    HOLDS(sent[FRAME_SUBSCRIBE] > 0 || received[FRAME_EVENT] == 0);
    return received[FRAME_EVENT];
}

void fuzz_bus(const uint8_t *data, size_t size)
{
    struct bus_counters counters = { 0 };
    const struct bus_hooks hooks = { .log = format_and_drop,
                                     .identify = identify,
                                     .withheld = ignore_withheld,
                                     .check = check,
                                     .unread = nothing_unread,
                                     .counters = &counters };
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    struct bus *bus = bus_new(loop, &hooks);
    struct peer peers[CLIENTS] = { 0 };
    size_t events = 0;

    takes_only_json = size % 2;
    payload_classify((struct slice){ data, size });
    for (struct peer *peer = peers; peer < peers + CLIENTS; peer++) {
        int pair[2];

        HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
        peer->fd = pair[0];
        bus_adopt(bus, pair[1]);
    }
    for (size_t at = 0; at + 2 <= size;) {
        struct peer *peer = &peers[data[at] % CLIENTS];
        size_t length = smaller(data[at + 1], size - at - 2);
        ssize_t n = send(peer->fd, data + at + 2, length, MSG_NOSIGNAL);

        text_add(&peer->sent, data + at + 2, n > 0 ? (size_t)n : 0);
        run_round(loop, peers);
        at += 2 + length;
    }
    for (struct peer *peer = peers; peer < peers + CLIENTS; peer++)
        shutdown(peer->fd, SHUT_WR);
    for (int round = 0; round < ROUNDS_MAX && counters.connections > 0; round++) {
        run_round(loop, peers);
        if (round > ROUNDS_AT_ONCE)
            usleep(1000); /* for the next tick */
    }

    for (struct peer *peer = peers; peer < peers + CLIENTS; peer++) {
        events += check_replies(peer);
        close(peer->fd);
        text_free(&peer->sent);
        text_free(&peer->received);
    }
    HOLDS(counters.connections == 0 && counters.subscriptions == 0);
    HOLDS(counters.others.delivered == events && counters.others.dropped == 0);
    bus_free(bus);
    ev_loop_destroy(loop);
}
