#include "tests/bench/dialect.h"

#include <stdio.h>

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

/* A length of 141, the Envelope's field, and in it a topic and the head of a payload. */
#define BUS_FRAME(field) "\0\0\0\215" field "\212\1\12\5bench\22\200\1"
#define BUS_ACK          "\0\0\0\4\62\2\10\1"

static void bus_subscribe(int fd, const char *topic)
{
    char frame[64];
    int n = (int)strlen(topic);

    n = snprintf(frame, sizeof(frame), "%c%c%c%c\32%c\12%c%s", 0, 0, 0, n + 4, n + 2, n, topic);
    send_all(fd, frame, (size_t)n);
    expect(fd, BUS_ACK, sizeof(BUS_ACK) - 1);
}

static void nats_synchronise(int fd)
{
    send_all(fd, "PING\r\n", 6);
    expect(fd, "PONG\r\n", 6);
}

static void nats_greet(int fd)
{
    char information[4096];

    skip_past(fd, "\r\n", information, sizeof(information));
    dprintf(fd, "CONNECT {\"verbose\":false,\"pedantic\":false}\r\n");
    nats_synchronise(fd);
}

static void nats_subscribe(int fd, const char *topic)
{
    dprintf(fd, "SUB %s 1\r\n", topic);
    nats_synchronise(fd);
}

static void redis_subscribe(int fd, const char *topic)
{
    char answer[256];

    dprintf(fd, "SUBSCRIBE %s\r\n", topic);
    skip_past(fd, ":1\r\n", answer, sizeof(answer));
}

static const struct dialect dialects[] = {
    {
        .name = "bus",
        .subscribe = bus_subscribe,
        .publish = BYTES(BUS_FRAME("\22")),
        .event = BYTES(BUS_FRAME("\52")),
        .ending = BYTES(""),
        .ack = BYTES(BUS_ACK),
    },
    {
        .name = "nats",
        .greet = nats_greet,
        .subscribe = nats_subscribe,
        .publish = BYTES("PUB bench 128\r\n"),
        .event = BYTES("MSG bench 1 128\r\n"),
        .ending = BYTES("\r\n"),
        .ack = BYTES(""),
        .keepalive = BYTES("PING\r\n"),
    },
    {
        .name = "redis",
        .subscribe = redis_subscribe,
        .publish = BYTES("*3\r\n$7\r\nPUBLISH\r\n$5\r\nbench\r\n$128\r\n"),
        .event = BYTES("*3\r\n$7\r\nmessage\r\n$5\r\nbench\r\n$128\r\n"),
        .ending = BYTES("\r\n"),
        .ack = BYTES(":#\r\n"),
    },
    {
        .name = "relay",
        .publish = BYTES(""),
        .event = BYTES(""),
        .ending = BYTES(""),
        .ack = BYTES(""),
    },
};

const struct dialect *dialect_named(const char *name)
{
    for (size_t i = 0; i < sizeof(dialects) / sizeof(dialects[0]); i++)
        if (streq(dialects[i].name, name))
            return &dialects[i];
    errx(2, "no dialect is called \"%s\"", name);
}
