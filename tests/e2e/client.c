/* A static musl client that knows no proxy.
 *
 * usage: client fetch HOST PORT             prints what the server says
 *        client race COUNT PORT HOST PORT   connects, while a thread changes the address between
 *                                           127.0.0.1 and HOST; prints how often each answered
 */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/util/base.h"

static struct sockaddr_in choices[2];
static volatile struct sockaddr_in shared;

static int fetch(const char *host, const char *port)
{
    struct addrinfo hints = { .ai_flags = AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM }, *found;
    int r = getaddrinfo(host, port, &hints, &found);
    char words[256];

    if (r != 0)
        errx(1, "%s: %s", host, gai_strerror(r));
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) < 0)
        err(1, "connect");
    ssize_t n = read(fd, words, sizeof(words));
    return n <= 0 || write(STDOUT_FILENO, words, (size_t)n) != n;
}

static void *keep_changing(void *unused)
{
    for (size_t i = 0;; i++) {
        shared.sin_addr.s_addr = choices[i % 2].sin_addr.s_addr;
        shared.sin_port = choices[i % 2].sin_port;
    }
    return unused;
}

static struct sockaddr_in address_of(const char *host, const char *port)
{
    return (struct sockaddr_in){
        AF_INET, htons((uint16_t)strtoul(port, NULL, 10)), { inet_addr(host) }, { 0 }
    };
}

static int race(unsigned long count)
{
    unsigned long connected[2] = { 0 };
    pthread_t thread;

    shared.sin_family = AF_INET;
    if (pthread_create(&thread, NULL, keep_changing, NULL) != 0)
        errx(1, "cannot start a thread");
    while (count-- > 0) {
        struct pollfd state = { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0 };
        struct sockaddr_in peer = { 0 };

        (void)!connect(state.fd, (const struct sockaddr *)&shared, sizeof(shared));
        if (poll(&state, 1, 0) == 1 &&
            getpeername(state.fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) == 0)
            for (size_t i = 0; i < 2; i++)
                connected[i] += memcmp(&peer, &choices[i], sizeof(peer)) == 0;
        close(state.fd);
    }
    return printf("%lu %lu\n", connected[0], connected[1]) < 0;
}

int main(int argc, char **argv)
{
    if (argc == 4 && streq(argv[1], "fetch"))
        return fetch(argv[2], argv[3]);
    if (argc != 6 || !streq(argv[1], "race"))
        errx(2, "usage: client fetch HOST PORT | race COUNT PORT HOST PORT");
    choices[0] = address_of("127.0.0.1", argv[3]);
    choices[1] = address_of(argv[4], argv[5]);
    return race(strtoul(argv[2], NULL, 10));
}
