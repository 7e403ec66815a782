/* Load for a CONNECT proxy, with origin.c behind it. Every byte that comes back is compared.
 * When PLACE is the TARGET itself, there is no proxy.
 *
 * usage: tunnels PLACE TARGET stream BYTES   prints bytes a second, through one tunnel
 *        tunnels PLACE TARGET churn COUNT    prints tunnels a second, from 8 clients
 *        tunnels PLACE TARGET serial COUNT   prints the seconds that each of COUNT tunnels takes
 *        tunnels PLACE TARGET hold COUNT     prints the seconds to open COUNT tunnels
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/load.h"
#include "tests/bench/origin.h"

#define CLIENTS      8
#define SMALL_ANSWER 128

static const char *place, *target;
static uint8_t stream[STREAM_PERIOD];

static int open_tunnel(void)
{
    int fd = dial(place);
    char head[1024];

    if (streq(place, target))
        return fd;
    int n = snprintf(head, sizeof(head), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
    send_all(fd, head, (size_t)n);
    skip_past(fd, "\r\n\r\n", head, sizeof(head));
    if (strncmp(head + strlen("HTTP/1.1"), " 200", 4) != 0)
        errx(1, "the proxy answered: %s", head);
    return fd;
}

static void fetch(int fd, size_t wanted)
{
    uint8_t received[STREAM_PERIOD];

    send_all(fd, &wanted, sizeof(wanted));
    for (size_t have = 0, n; have < wanted; have += n) {
        size_t offset = have % STREAM_PERIOD;

        n = (size_t)must(recv(fd, received, STREAM_PERIOD - offset, 0), "receive");
        if (n == 0 || have + n > wanted || memcmp(received, stream + offset, n) != 0)
            errx(1, "the stream is wrong from byte %zu on", have);
    }
}

static int open_and_use_tunnel(void)
{
    int fd = open_tunnel();

    fetch(fd, SMALL_ANSWER);
    return fd;
}

static void *churn_alone(void *count)
{
    for (size_t i = 0; i < *(size_t *)count; i++)
        close(open_and_use_tunnel());
    return NULL;
}

static double churn(size_t count)
{
    pthread_t clients[CLIENTS];
    size_t share = count / CLIENTS;
    double start = now();

    for (size_t i = 0; i < CLIENTS; i++)
        if (pthread_create(&clients[i], NULL, churn_alone, &share) != 0)
            errx(1, "cannot start a client");
    for (size_t i = 0; i < CLIENTS; i++)
        pthread_join(clients[i], NULL);
    return (double)(share * CLIENTS) / (now() - start);
}

static double one_by_one(size_t count)
{
    double start = now();

    churn_alone(&count);
    return (now() - start) / (double)count;
}

static double download(size_t bytes)
{
    int fd = open_tunnel();
    double start = now();

    fetch(fd, bytes);
    return (double)bytes / (now() - start);
}

static double open_many(size_t count)
{
    double start = now();

    for (size_t i = 0; i < count; i++)
        open_and_use_tunnel();
    return now() - start;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: tunnels PLACE TARGET stream|churn|serial|hold COUNT");
    size_t count = count_from(argv[4]);

    place = argv[1];
    target = argv[2];
    fill_with_noise(stream, sizeof(stream), STREAM_SEED);
    alarm(PATIENCE);
    if (streq(argv[3], "stream"))
        report_and_hold(download(count));
    else if (streq(argv[3], "churn"))
        report_and_hold(churn(count));
    else if (streq(argv[3], "serial"))
        report_and_hold(one_by_one(count));
    else if (streq(argv[3], "hold"))
        report_and_hold(open_many(count));
    else
        errx(2, "cannot \"%s\"", argv[3]);
    return 0;
}
