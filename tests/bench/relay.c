/* The least that a message server can do: it pairs its clients, and copies bytes between them.
 *
 * usage: relay PLACE
 */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/load.h"

static void serve_pair(int set, const int pair[2])
{
    static char buffer[65536];
    struct epoll_event ready;

    watch(set, pair[0], 0);
    watch(set, pair[1], 1);
    while (epoll_wait(set, &ready, 1, -1) == 1) {
        ssize_t n = read(pair[ready.data.fd], buffer, sizeof(buffer));

        if (n <= 0)
            break;
        send_all(pair[!ready.data.fd], buffer, (size_t)n);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: relay PLACE");
    int listener = listen_at(argv[1]), set = (int)must(epoll_create1(0), "make an epoll set");

    for (;;) {
        int pair[2];

        for (int i = 0; i < 2; i++)
            pair[i] = (int)must(accept(listener, NULL, NULL), "accept");
        serve_pair(set, pair);
        close(pair[0]);
        close(pair[1]);
    }
}
