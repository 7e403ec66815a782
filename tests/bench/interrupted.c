/* Makes connections under a 100 Hz signal whose handler has no SA_RESTART, and prints the share of
 * them that fail with EINTR. With no address it only makes the sockets.
 *
 * usage: interrupted COUNT [IPV4 PORT]
 */
#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/bench/load.h"

#define PERIOD_US 10000

/* As a program does between two requests, which lets the guard go back to sleep. */
#define WORK_SECONDS 100e-6

static void on_signal(int number)
{
    (void)number;
}

static bool is_interrupted(const struct sockaddr_in *peer)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool failed = fd < 0 || (peer && connect(fd, (const struct sockaddr *)peer, sizeof(*peer)) < 0);

    if (failed && errno != EINTR)
        err(1, "cannot connect");
    if (fd >= 0)
        close(fd);
    return failed;
}

int main(int argc, char **argv)
{
    struct itimerval timer = { { 0, PERIOD_US }, { 0, PERIOD_US } };
    struct sockaddr_in peer = { .sin_family = AF_INET };
    size_t failures = 0;

    if (argc != 2 && !(argc == 4 && inet_pton(AF_INET, argv[2], &peer.sin_addr) == 1))
        errx(2, "usage: interrupted COUNT [IPV4 PORT]");
    size_t count = count_from(argv[1]);
    peer.sin_port = argc == 4 ? htons((uint16_t)count_from(argv[3])) : 0;
    must(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL),
         "handle SIGALRM");
    must(setitimer(ITIMER_REAL, &timer, NULL), "start the timer");
    for (size_t i = 0; i < count; i++) {
        for (double end = now() + WORK_SECONDS; now() < end;)
            continue;
        failures += is_interrupted(argc == 4 ? &peer : NULL);
    }
    must(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL), "stop the timer");
    report_and_hold((double)failures / (double)count);
    return 0;
}
