/* Opens tunnels through the broker to a listener of its own on loopback, sends bytes each way, and
 * ends them in every way that either side can.
 *
 * usage: churn COUNT
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "init/egress/tunnel.h"
#include "policy/policy.h"

#define ESTABLISHED "HTTP/1.1 200 Connection Established\r\n\r\n"

static void pass(int from, const char *sent, int to, const char *expected)
{
    char received[sizeof(ESTABLISHED)] = "";

    if (write(from, sent, strlen(sent)) < 0 ||
        recv(to, received, strlen(expected), MSG_WAITALL) < 0 || !streq(received, expected))
        errx(1, "received \"%s\" in place of \"%s\"", received, expected);
}

/* Most ends are resets, since each plain close keeps a port for a minute. */
static void end(int first, int second, bool plainly)
{
    socket_set_abortive(first, !plainly);
    close(first);
    if (recv(second, &(char){ 0 }, 1, 0) != (plainly ? 0 : -1))
        errx(1, "the tunnel did not end as its other side did");
    close(second);
}

int main(int argc, char **argv)
{
    struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in broker = own;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    uint64_t count;

    if (argc != 2 || !parse_number(argv[1], UINT32_MAX, &count))
        errx(2, "usage: churn COUNT");
    if (bind(listener, (struct sockaddr *)&own, sizeof(own)) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) < 0)
        err(1, "cannot listen");
    broker.sin_port = htons(EGRESS_PORT);
    AUTO_FREE char *request = xformat("CONNECT 127.0.0.1:%u HTTP/1.1\r\n\r\n", ntohs(own.sin_port));

    for (uint64_t i = 0; i < count; i++) {
        int ends[2] = { socket(AF_INET, SOCK_STREAM, 0) };

        if (connect(ends[0], (struct sockaddr *)&broker, sizeof(broker)) < 0)
            err(1, "cannot reach the broker");
        pass(ends[0], request, ends[0], ESTABLISHED);
        ends[1] = accept(listener, NULL, NULL);
        pass(ends[0], "ping", ends[1], "ping");
        pass(ends[1], "pong", ends[0], "pong");
        end(ends[i % 2], ends[1 - i % 2], i % 32 < 2);
    }
    return 0;
}
