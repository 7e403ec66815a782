/* --rpc: copies bytes between our stdio and an app's RPC socket. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "init/audit/refuse.h"
#include "init/cli/client.h"
#include "init/cli/modes.h"
#include "init/system/sockets.h"
#include "policy/file.h"

#define RETRY_MICROSECONDS 20000
#define RETRIES            250
#define CHUNK_SIZE         65536

static int connect_to_app(const char *name)
{
    AUTO_NODE struct node *answer =
        client_ask(&(struct query){ .verb = CONTROL_DESCRIBE, .app = name });
    AUTO_FREE char *path = node_exact(node_get(answer, "rpcSocket"));
    struct boundary boundary;
    struct ucred peer;

    if (!path)
        refuse("use docker attach, or start the container without -i, or set BERTH_RPC_SOCKET",
               "\"%s\" has no RPC socket: it serves RPC on the container's stdio", name);
    client_read_boundary(&boundary, answer);

    /* The runtime binds the socket itself, and may still be starting. */
    int fd = unix_connect(path, SOCK_STREAM);
    for (int i = 0; i < RETRIES && (fd == -ENOENT || fd == -ECONNREFUSED); i++) {
        usleep(RETRY_MICROSECONDS);
        fd = unix_connect(path, SOCK_STREAM);
    }
    if (fd < 0)
        refuse("see agent-init --status and the container's log", "cannot reach \"%s\" at %s: %s",
               name, path, strerror(-fd));

    /* The folder is the app's, so it could have put a link to another's socket there. */
    if (unix_peer(fd, &peer) < 0 || peer.uid != boundary.identity.uid)
        refuse("remove it", "%s is not served by \"%s\"", path, name);
    return fd;
}

int mode_rpc(const struct invocation *invocation)
{
    static char chunk[CHUNK_SIZE];
    AUTO_CLOSE int app = connect_to_app(invocation->operands.items[0]);
    AUTO_TEXT struct text unsent = { 0 };
    bool input_ended = false;

    for (;;) {
        struct pollfd ends[] = {
            { .fd = input_ended || unsent.length ? -1 : STDIN_FILENO, .events = POLLIN },
            { .fd = app, .events = unsent.length ? POLLIN | POLLOUT : POLLIN },
        };
        ssize_t n;

        must(poll(ends, COUNT_OF(ends), -1), "wait for input");
        if (ends[0].revents) {
            n = read(STDIN_FILENO, chunk, sizeof(chunk));
            input_ended = n <= 0;
            if (input_ended)
                must(shutdown(app, SHUT_WR), "end the request");
            else
                text_add(&unsent, chunk, (size_t)n);
        }
        if (ends[1].revents & ~POLLOUT) {
            if ((n = must((int)read(app, chunk, sizeof(chunk)), "read from the app")) == 0)
                return EXIT_YES;
            must_succeed(fd_write_all(STDOUT_FILENO, chunk, (size_t)n), "write the output");
        } else if (ends[1].revents) {
            n = send(app, unsent.data, unsent.length, MSG_DONTWAIT | MSG_NOSIGNAL);
            text_drop(&unsent,
                      n < 0 && errno == EAGAIN ? 0 : (size_t)must((int)n, "write to the app"));
        }
    }
}
