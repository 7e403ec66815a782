/* The host at the far end of the tunnels.
 *
 * usage: origin PLACE
 */
#include "tests/bench/origin.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/load.h"

#define EVENTS_MAX 64

static uint8_t stream[STREAM_PERIOD];

static bool answer(int fd)
{
    size_t wanted;

    if (recv(fd, &wanted, sizeof(wanted), MSG_WAITALL) != sizeof(wanted))
        return false;
    for (size_t length; wanted > 0; wanted -= length) {
        length = wanted < sizeof(stream) ? wanted : sizeof(stream);
        if (send(fd, stream, length, MSG_NOSIGNAL) != (ssize_t)length)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: origin PLACE");
    int listener = listen_at(argv[1]), set = (int)must(epoll_create1(0), "make an epoll set");

    fill_with_noise(stream, sizeof(stream), STREAM_SEED);
    watch(set, listener, listener);
    for (;;) {
        struct epoll_event ready[EVENTS_MAX];

        for (int n = epoll_wait(set, ready, EVENTS_MAX, -1), i = 0; i < n; i++) {
            int fd = ready[i].data.fd;

            if (fd == listener) {
                fd = (int)must(accept(listener, NULL, NULL), "accept");
                watch(set, fd, fd);
            } else if (!answer(fd)) {
                close(fd);
            }
        }
    }
}
