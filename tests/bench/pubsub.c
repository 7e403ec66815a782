/* Load for a publish-subscribe server. Every byte of every event and ack is compared.
 *
 * usage: pubsub DIALECT PLACE flood COUNT SUBSCRIBERS   prints events delivered a second
 *        pubsub DIALECT PLACE ping COUNT                prints the median seconds to an event
 *        pubsub DIALECT PLACE hold COUNT                prints the seconds to subscribe COUNT times
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/dialect.h"

#define SUBSCRIBERS_MAX 9
#define INBOX_SIZE      ((size_t)256 << 10)

/* Payloads repeat after this many, so that they can be made beforehand and stay in the cache. */
#define PERIOD 1021

/* How far the publisher may run ahead. Without a limit the peers drop their subscribers. */
#define WINDOW 8192

/* PERIOD frames of one size, end to end. */
struct tape {
    uint8_t *frames;
    size_t frame_size;
};

struct inbox {
    const struct tape *due;
    size_t count, leftover;
    uint8_t bytes[INBOX_SIZE];
};

static const struct dialect *dialect;
static const char *place;
static struct tape publishes, events, acks;

static struct tape record(struct bytes head, size_t payload_size, struct bytes ending)
{
    struct tape tape = { .frame_size = head.length + payload_size + ending.length };

    tape.frames = allocate(PERIOD * tape.frame_size + 1);
    for (size_t i = 0; i < PERIOD; i++) {
        uint8_t *frame = tape.frames + i * tape.frame_size;

        memcpy(frame, head.data, head.length);
        fill_with_noise(frame + head.length, payload_size, i);

        /* A JSON string, since an app on one of Berth's runtimes is sent nothing else. */
        for (size_t j = 0; j < payload_size; j++)
            frame[head.length + j] =
                j == 0 || j == payload_size - 1 ? '"' : 'a' + frame[head.length + j] % 26;
        memcpy(frame + head.length + payload_size, ending.data, ending.length);
    }
    return tape;
}

static void record_tapes(size_t subscribers)
{
    publishes = record(dialect->publish, PAYLOAD_SIZE, dialect->ending);
    events = record(dialect->event, PAYLOAD_SIZE, dialect->ending);
    acks = record(dialect->ack, 0, (struct bytes){ "", 0 });
    for (size_t i = 0; i < PERIOD * acks.frame_size; i++)
        if (acks.frames[i] == '#')
            acks.frames[i] = (uint8_t)('0' + subscribers);
}

static const uint8_t *frame_at(const struct tape *tape, size_t number)
{
    return tape->frames + number % PERIOD * tape->frame_size;
}

static int join(const char *topic)
{
    int fd = dial(place);

    if (dialect->greet)
        dialect->greet(fd);
    if (topic && dialect->subscribe)
        dialect->subscribe(fd, topic);
    return fd;
}

static void receive(int fd, struct inbox *inbox)
{
    struct bytes keepalive = dialect->keepalive;
    size_t size = inbox->due->frame_size;
    long n =
        must(recv(fd, inbox->bytes + inbox->leftover, INBOX_SIZE - inbox->leftover, 0), "read");
    const uint8_t *at = inbox->bytes, *end = at + inbox->leftover + n;

    if (n == 0)
        errx(1, "the server closed after %zu frames", inbox->count);
    while ((size_t)(end - at) >= size) {
        if (memcmp(at, frame_at(inbox->due, inbox->count), size) == 0) {
            at += size;
            inbox->count++;
        } else if (keepalive.length && memcmp(at, keepalive.data, keepalive.length) == 0) {
            at += keepalive.length;
        } else {
            errx(1, "frame %zu is not the one that was due", inbox->count);
        }
    }
    inbox->leftover = (size_t)(end - at);
    memmove(inbox->bytes, at, inbox->leftover);
}

/* `sent` and `limit` are in bytes from the start of the run. Returns the new `sent`. */
static size_t publish_more(int fd, size_t sent, size_t limit)
{
    size_t period = PERIOD * publishes.frame_size, offset = sent % period;
    size_t length = limit - sent < period - offset ? limit - sent : period - offset;
    ssize_t n = send(fd, publishes.frames + offset, length, MSG_DONTWAIT | MSG_NOSIGNAL);

    return n < 0 && errno == EAGAIN ? sent : sent + (size_t)must(n, "publish");
}

/* One thread plays every part, which leaves the other cores to the server. */
static double flood(size_t count, size_t subscribers)
{
    static struct inbox inboxes[1 + SUBSCRIBERS_MAX];
    struct pollfd sockets[1 + SUBSCRIBERS_MAX];
    size_t first_reader = acks.frame_size ? 0 : 1, sent = 0, slowest = 0;

    for (size_t i = 0; i <= subscribers; i++) {
        sockets[i] = (struct pollfd){ .fd = join(i ? "bench" : NULL), .events = POLLIN };
        inboxes[i].due = i ? &events : &acks;
    }
    double start = now();
    while (slowest < count) {
        size_t limit = (slowest + WINDOW < count ? slowest + WINDOW : count) * publishes.frame_size;

        sockets[0].events = (short)((sent < limit ? POLLOUT : 0) | (first_reader ? 0 : POLLIN));
        must(poll(sockets, 1 + subscribers, -1), "poll");
        if (sockets[0].revents & POLLOUT)
            sent = publish_more(sockets[0].fd, sent, limit);
        slowest = count;
        for (size_t i = first_reader; i <= subscribers; i++) {
            if (sockets[i].revents & ~POLLOUT)
                receive(sockets[i].fd, &inboxes[i]);
            if (inboxes[i].count > count)
                errx(1, "more frames came than were published");
            slowest = inboxes[i].count < slowest ? inboxes[i].count : slowest;
        }
    }
    return (double)(count * subscribers) / (now() - start);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double ping(size_t count)
{
    static struct inbox inbox = { .due = &events };
    double *times = allocate(count * sizeof(*times));
    int publisher = join(NULL), subscriber = join("bench");

    for (size_t i = 0; i < count; i++) {
        double start = now();

        send_all(publisher, frame_at(&publishes, i), publishes.frame_size);
        while (inbox.count <= i)
            receive(subscriber, &inbox);
        times[i] = now() - start;
        expect(publisher, frame_at(&acks, i), acks.frame_size);
    }
    qsort(times, count, sizeof(*times), compare_times);
    return times[count / 2];
}

static double subscribe_to_many(size_t count)
{
    int fd = join(NULL);
    double start = now();

    for (size_t i = 0; i < count; i++) {
        char topic[48];

        snprintf(topic, sizeof(topic), "topic.%d.%zu", getpid(), i);
        dialect->subscribe(fd, topic);
    }
    return now() - start;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: pubsub DIALECT PLACE flood|ping|hold COUNT [SUBSCRIBERS]");
    size_t count = count_from(argv[4]), subscribers = argc > 5 ? count_from(argv[5]) : 1;

    if (subscribers > SUBSCRIBERS_MAX)
        errx(2, "at most %d subscribers", SUBSCRIBERS_MAX);
    dialect = dialect_named(argv[1]);
    place = argv[2];
    record_tapes(subscribers);
    alarm(PATIENCE);
    if (streq(argv[3], "flood"))
        report_and_hold(flood(count, subscribers));
    else if (streq(argv[3], "ping"))
        report_and_hold(ping(count));
    else if (streq(argv[3], "hold") && dialect->subscribe)
        report_and_hold(subscribe_to_many(count));
    else
        errx(2, "cannot \"%s\"", argv[3]);
    return 0;
}
