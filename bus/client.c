#include "bus/client.h"

#include <errno.h>
#include <sys/socket.h>

#include "bus/memory.h"

int bus_send(int fd, const struct frame *frame)
{
    size_t length = frame_encode(frame, NULL);

    if (length > FRAME_HEADER + FRAME_BODY_MAX)
        return -EMSGSIZE;
    uint8_t *encoded = bus_checked(malloc(length));
    ssize_t n = send(fd, encoded, frame_encode(frame, encoded), MSG_NOSIGNAL);
    int r = n < 0 ? -errno : (size_t)n < length ? -EPIPE : 0;
    free(encoded);
    return r;
}

static int receive_exactly(int fd, uint8_t *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t n = recv(fd, bytes + done, length - done, 0);

        if (n <= 0)
            return n < 0 ? -errno : -EPIPE;
        done += (size_t)n;
    }
    return 0;
}

int bus_receive(int fd, struct frame *out)
{
    uint8_t header[FRAME_HEADER];
    int r = receive_exactly(fd, header, sizeof(header));

    if (r < 0)
        return r;
    size_t length = frame_body_length(header);
    if (length > FRAME_BODY_MAX)
        return -EMSGSIZE;
    uint8_t *body = bus_checked(malloc(length + 1));
    r = receive_exactly(fd, body, length);
    if (r == 0)
        frame_unpack(out, body, length);
    free(body);
    return r;
}
