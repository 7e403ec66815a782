#include "tests/bench/load.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

union place {
    struct sockaddr any;
    struct sockaddr_in inet;
    struct sockaddr_un local;
};

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

size_t count_from(const char *word)
{
    char *end;
    size_t count = strtoul(word, &end, 10);

    if (*end || count == 0)
        errx(2, "\"%s\" is not a count", word);
    return count;
}

long must(long result, const char *what)
{
    if (result < 0)
        err(1, "cannot %s", what);
    return result;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        err(1, "cannot allocate %zu bytes", size);
    return memory;
}

void fill_with_noise(uint8_t *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (uint8_t)(seed >> 56);
    }
}

static struct in_addr look_up(const char *name)
{
    struct addrinfo *found, hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    int error = getaddrinfo(name, NULL, &hints, &found);

    if (error)
        errx(1, "cannot look up %s: %s", name, gai_strerror(error));
    struct in_addr address = ((struct sockaddr_in *)found->ai_addr)->sin_addr;
    freeaddrinfo(found);
    return address;
}

static int socket_for(const char *text, union place *place, socklen_t *size)
{
    const char *colon = strchr(text, ':');
    char host[NI_MAXHOST];

    if (!colon) {
        place->local = (struct sockaddr_un){ .sun_family = AF_UNIX };
        snprintf(place->local.sun_path, sizeof(place->local.sun_path), "%s", text);
        *size = sizeof(place->local);
        return (int)must(socket(AF_UNIX, SOCK_STREAM, 0), "make a socket");
    }
    snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
    place->inet = (struct sockaddr_in){ .sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)count_from(colon + 1)) };
    if (inet_pton(AF_INET, host, &place->inet.sin_addr) != 1)
        place->inet.sin_addr = look_up(host);
    *size = sizeof(place->inet);

    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "make a socket");
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), "set TCP_NODELAY");
    return fd;
}

int dial(const char *place)
{
    union place address;
    socklen_t size;
    int fd = socket_for(place, &address, &size);

    if (connect(fd, &address.any, size) < 0)
        err(1, "cannot connect to %s", place);
    return fd;
}

int listen_at(const char *place)
{
    union place address;
    socklen_t size;
    int fd = socket_for(place, &address, &size);

    if (bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0)
        err(1, "cannot listen on %s", place);
    puts("listening");
    fflush(stdout);
    return fd;
}

void send_all(int fd, const void *bytes, size_t length)
{
    if ((size_t)must(send(fd, bytes, length, MSG_NOSIGNAL), "send") != length)
        errx(1, "the peer closed during a send");
}

void expect(int fd, const void *bytes, size_t length)
{
    uint8_t received[1024];

    if (length == 0)
        return;
    if (length > sizeof(received) || recv(fd, received, length, MSG_WAITALL) != (ssize_t)length ||
        memcmp(received, bytes, length) != 0)
        errx(1, "the peer did not send the %zu bytes that were due", length);
}

/* The peer must send nothing after `ending` until it is asked to. */
void skip_past(int fd, const char *ending, char *seen, size_t size)
{
    size_t have = 0;

    do {
        size_t n = (size_t)must(recv(fd, seen + have, size - 1 - have, 0), "receive");

        have += n;
        seen[have] = '\0';
        if (n == 0)
            errx(1, "the peer stopped after \"%s\"", seen);
    } while (!strstr(seen, ending));
}

void report_and_hold(double figure)
{
    alarm(0);
    printf("%.9g\n", figure);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

void watch(int set, int fd, int tag)
{
    struct epoll_event event = { .events = EPOLLIN, .data.fd = tag };

    must(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "watch a socket");
}
