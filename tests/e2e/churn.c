/* Opens tunnels through the broker to a listener of its own on loopback, sends bytes each way, and
 * ends them in every way that either side can.
 *
 * usage: churn COUNT   (a multiple of 100)
 */
#include <arpa/inet.h>
#include <err.h>
#include <unistd.h>

#include "init/os/tunnel.h"
#include "policy/policy.h"

#define BATCH       100
#define ESTABLISHED "HTTP/1.1 200 Connection Established\r\n\r\n"

static void say(int fd, const char *words)
{
    if (write(fd, words, strlen(words)) < 0)
        err(1, "cannot send \"%s\"", words);
}

static void expect(int fd, const char *words)
{
    char received[sizeof(ESTABLISHED)] = "";

    if (recv(fd, received, strlen(words), MSG_WAITALL) < 0 || !streq(received, words))
        errx(1, "received \"%s\" in place of \"%s\"", received, words);
}

/* Most ends are resets, since each plain close keeps a port a while. */
static void end_all(const int ending[BATCH], const int other[BATCH], bool plainly)
{
    for (size_t i = 0; i < BATCH; i++) {
        socket_set_abortive(ending[i], !plainly);
        close(ending[i]);
    }
    for (size_t i = 0; i < BATCH; i++) {
        if (recv(other[i], &(char){ 0 }, 1, 0) != (plainly ? 0 : -1))
            errx(1, "a tunnel did not end as its other side did");
        close(other[i]);
    }
}

static void open_all(int clients[BATCH], int origins[BATCH], int listener, const char *request)
{
    struct sockaddr_in broker = { AF_INET, htons(EGRESS_PORT), { htonl(INADDR_LOOPBACK) }, { 0 } };

    for (size_t i = 0; i < BATCH; i++) {
        clients[i] = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(clients[i], (struct sockaddr *)&broker, sizeof(broker)) < 0)
            err(1, "cannot reach the broker");
        say(clients[i], request);
    }
    for (size_t i = 0; i < BATCH; i++) {
        origins[i] = accept(listener, NULL, NULL);
        expect(origins[i], "ping");
        say(origins[i], "pong");
    }
    for (size_t i = 0; i < BATCH; i++) {
        expect(clients[i], ESTABLISHED);
        expect(clients[i], "pong");
    }
}

int main(int argc, char **argv)
{
    struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    uint64_t count;

    if (argc != 2 || !parse_number(argv[1], UINT32_MAX, &count))
        errx(2, "usage: churn COUNT");
    if (bind(listener, (struct sockaddr *)&own, sizeof(own)) < 0 || listen(listener, BATCH) < 0 ||
        getsockname(listener, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) < 0)
        err(1, "cannot listen");
    AUTO_FREE char *request =
        xformat("CONNECT 127.0.0.1:%u HTTP/1.1\r\n\r\nping", ntohs(own.sin_port));

    for (uint64_t turn = 0; turn < count / BATCH; turn++) {
        int sides[2][BATCH];

        open_all(sides[0], sides[1], listener, request);
        end_all(sides[turn % 2], sides[1 - turn % 2], turn % 32 < 2);
    }
    return 0;
}
