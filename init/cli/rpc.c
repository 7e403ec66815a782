#include "init/cli/rpc.h"

#include <errno.h>
#include <poll.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "init/cli/client.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

#define RETRY_MICROSECONDS 20000
#define RETRIES            250
#define CHUNK_SIZE         65536

struct call {
    int app;
    struct text unsent;
    struct text line; /* the input's last, while it has no end */
    size_t unanswered;
    bool input_ended, told_app;
};

static char chunk[CHUNK_SIZE];

static int connect_to_app(const char *name)
{
    AUTO_NODE struct node *answer =
        client_ask(&(struct query){ .verb = CONTROL_DESCRIBE, .app = name });
    AUTO_FREE char *path = node_exact(node_get(answer, "rpcSocket"));
    struct boundary boundary;
    struct ucred peer;

    if (!path)
        refuse("set BERTH_RPC_SOCKET, or boot with neither a command nor -i; with -i, use docker "
               "attach",
               "\"%s\" has no RPC socket: it serves RPC on the container's stdio", name);
    client_read_boundary(&boundary, answer);

    /* The folder is the app's, so a link there must lead nowhere that the app could not go. */
    if (geteuid() == 0) {
        setfsgid(boundary.identity.gid);
        setfsuid(boundary.identity.uid);
    }

    /* The runtime binds the socket itself, and may still be starting. */
    int fd = unix_connect(path, SOCK_STREAM);
    for (int i = 0; i < RETRIES && (fd == -ENOENT || fd == -ECONNREFUSED); i++) {
        usleep(RETRY_MICROSECONDS);
        fd = unix_connect(path, SOCK_STREAM);
    }
    if (fd < 0)
        refuse("see agent-init --status and the container's log", "cannot reach \"%s\" at %s: %s",
               name, path, strerror(-fd));
    if (unix_peer(fd, &peer) < 0 || peer.uid != boundary.identity.uid)
        refuse("remove it", "%s is not served by \"%s\"", path, name);
    return fd;
}

/* The SDKs answer each line that is a JSON object, and no other. */
static void end_line(struct call *call)
{
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_NODE struct node *request = node_parse_json_with_nuls(&call->line, &diags);

    call->unanswered += request && request->type == NODE_MAP && diags.errors == 0;
    text_cut(&call->line, 0);
}

static void read_requests(struct call *call)
{
    ssize_t n = read(STDIN_FILENO, chunk, sizeof(chunk));

    call->input_ended = n <= 0;
    if (call->input_ended) {
        chunk[0] = '\n';
        n = call->line.length > 0;
    }
    text_add(&call->unsent, chunk, (size_t)n);
    for (const char *at = chunk, *end = chunk + n; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *next = newline ? newline + 1 : end;

        text_add(&call->line, at, (size_t)(next - at));
        if (newline)
            end_line(call);
        at = next;
    }
}

static void send_requests(struct call *call)
{
    ssize_t n =
        send(call->app, call->unsent.data, call->unsent.length, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (n >= 0 || errno != EAGAIN)
        text_drop(&call->unsent, (size_t)must((int)n, "write to the app"));
}

/* Returns false once the app has closed the connection. */
static bool pass_replies(struct call *call)
{
    size_t n = (size_t)must((int)read(call->app, chunk, sizeof(chunk)), "read from the app");

    for (size_t i = 0; i < n && call->unanswered; i++)
        call->unanswered -= chunk[i] == '\n';
    must_succeed(fd_write_all(STDOUT_FILENO, chunk, n), "write the output");
    return n > 0;
}

int mode_rpc(const struct invocation *invocation)
{
    const char *name = invocation->operands.items[0];
    struct call call = { .app = connect_to_app(name) };

    for (;;) {
        struct pollfd ends[] = {
            { .fd = call.input_ended || call.unsent.length ? -1 : STDIN_FILENO, .events = POLLIN },
            { .fd = call.app, .events = call.unsent.length ? POLLIN | POLLOUT : POLLIN },
        };

        /* Node drops the replies that it still owes when it sees the end of our input. */
        if (call.input_ended && !call.unsent.length && !call.unanswered && !call.told_app)
            call.told_app = must(shutdown(call.app, SHUT_WR), "end the requests") == 0;
        must(poll(ends, COUNT_OF(ends), -1), "wait for input");
        if (ends[0].revents)
            read_requests(&call);
        if (ends[1].revents == POLLOUT)
            send_requests(&call);
        else if (ends[1].revents && !pass_replies(&call))
            break;
    }
    if (call.unanswered)
        refuse("see agent-init --status and the container's log",
               "\"%s\" closed the connection without answering", name);
    return EXIT_YES;
}
