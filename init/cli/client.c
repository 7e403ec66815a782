#include "init/cli/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "init/confine/boundary_json.h"
#include "init/ipc/channel.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/memory.h"
#include "init/os/sockets.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

#define PATIENCE   10
#define ANSWER_MAX (64 * FILE_SIZE_MAX)

/* Anyone can bind an abstract name that is free, so an answer counts only for its sender's uid. */
static struct ucred server;
static bool found_init;

/* Returns -1 if it cannot be told. */
static long filter_count(pid_t pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", pid);
    AUTO_TEXT struct text status = { 0 };
    const char *key = "\nSeccomp_filters:";
    const char *field =
        file_read(path, FILE_SIZE_MAX, &status) < 0 ? NULL : strstr(text_string(&status), key);

    return field ? strtol(field + strlen(key), NULL, 10) : -1;
}

/* A socket outlives the process that listened, whose pid may then be another's. A kernel that
 * cannot tell is one on which contained commands have no Unix sockets. */
static bool server_has_exited(int fd)
{
    AUTO_CLOSE int process = -1;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &process, &(socklen_t){ sizeof(process) }) < 0)
        return errno != ENOPROTOOPT;
    return poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, 0) != 0;
}

/* A contained command has our uid too, and can take the name when no init has. Its filters give it
 * away. */
static bool could_be_init(int fd)
{
    if (server.pid == 0 || (server.uid != 0 && server.uid != geteuid() && geteuid() != 0))
        return false;
    if (server.pid == 1 || (server.uid == 0 && geteuid() != 0))
        return true;
    long theirs = filter_count(server.pid), ours = filter_count(getpid());
    return (ours < 0 || (theirs >= 0 && theirs <= ours)) && !server_has_exited(fd);
}

static bool read_token(struct control_request *request, int token_fd)
{
    AUTO_FREE char *path = xformat("/proc/%d/fd/%d", server.pid, token_fd);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    return fd >= 0 &&
           pread(fd, request->token, sizeof(request->token), 0) == sizeof(request->token);
}

static int connect_to_init(enum control_verb verb)
{
    AUTO_FREE char *booted = control_socket_name(false), *serving = control_socket_name(true);
    int fd = unix_connect(booted, SOCK_SEQPACKET);

    if (fd == -ECONNREFUSED && control_verb_needs_no_app(verb))
        return unix_connect(serving, SOCK_SEQPACKET);
    return fd;
}

static int open_session(struct control_request *request)
{
    AUTO_CLOSE int fd = connect_to_init(request->verb);
    struct timeval patience = { .tv_sec = PATIENCE };
    struct control_greeting greeting;

    found_init = fd != -ECONNREFUSED;
    if (fd < 0 || unix_peer(fd, &server) < 0 || !could_be_init(fd))
        return -1;
    must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), "set a time limit");
    ssize_t n = message_receive(fd, &greeting, sizeof(greeting), NULL);
    if (n == -EAGAIN)
        return -EAGAIN;
    if (n != sizeof(greeting) ||
        (greeting.token_fd >= 0 && !read_token(request, greeting.token_fd)))
        return -1;
    patience.tv_sec += request->verb == CONTROL_EXEC ? (time_t)ASK_PATIENCE : 0;
    must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), "set a time limit");
    return take_fd(&fd);
}

void client_tell(const struct query *query)
{
    struct control_request request = { .verb = query->verb, .id = query->id };
    AUTO_CLOSE int fd = open_session(&request);
    struct control_reply reply;

    snprintf(request.app, sizeof(request.app), "%s", query->app ? query->app : "");
    if (fd >= 0 && message_send(fd, &request, sizeof(request), -1) == 0)
        message_receive(fd, &reply, sizeof(reply), NULL);
}

struct node *client_try(const struct query *query)
{
    struct control_request request = { .verb = query->verb, .id = query->id };
    AUTO_CLOSE int fd = open_session(&request), command = -1, file = -1;
    AUTO_DIAGS struct diags ignored = { 0 };
    AUTO_TEXT struct text body = { 0 };
    struct control_reply reply;

    if (fd == -EAGAIN)
        refuse("look at the container's log", "init has not answered in %d s", PATIENCE);
    if (fd < 0)
        return NULL;
    snprintf(request.app, sizeof(request.app), "%s", query->app ? query->app : "");
    if (query->command)
        command = must_succeed(memory_file("command", query->command,
                                           query->length ? query->length : strlen(query->command)),
                               "make a memory file");
    if (message_send(fd, &request, sizeof(request), command) < 0 ||
        message_receive(fd, &reply, sizeof(reply), &file) != sizeof(reply) ||
        fd_read_all(file, ANSWER_MAX, &body) < 0)
        refuse("look at the container's log", "init went away without an answer");
    if (!reply.ok && query->may_be_refused) {
        log_warning(NULL, "%s", text_string(&body));
        return NULL;
    }
    if (query->session)
        *query->session = take_fd(&fd);
    if (!reply.ok)
        refuse(NULL, "%s", text_string(&body));
    struct node *answer = node_parse_json(&body, &ignored);
    if (!answer)
        refuse("use the same agent-init that booted this container", "init's answer is malformed");
    return answer;
}

bool client_found_init(void)
{
    return found_init;
}

struct node *client_ask(const struct query *query)
{
    struct node *answer = client_try(query);

    if (!answer && query->may_be_refused)
        return NULL;
    if (!answer && found_init)
        refuse("run this with docker exec, as the user that the container started as",
               "init does not answer this process: only the operator may ask, from outside the "
               "sandbox");
    if (!answer)
        refuse("run this inside the container, with docker exec", "no agent-init has booted here");
    return answer;
}

void client_read_boundary(struct boundary *out, const struct node *answer)
{
    *out = (struct boundary){ 0 };
    if (codec_read(node_get(answer, "boundary"), boundary_coder, out) ||
        out->containment != CONTAIN_BY_POLICY)
        refuse("use the same agent-init that booted this container", "init's answer is malformed");
    if (server.uid != 0 && server.uid != geteuid())
        out->identity = (struct identity){ .uid = server.uid, .gid = server.gid };
}
