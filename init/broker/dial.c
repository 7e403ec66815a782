#include "init/broker/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/os/sockets.h"
#include "policy/decide.h"

#define RESOLVE_PATIENCE 5.0
#define CONNECT_PATIENCE 10.0
#define STAGGER          0.25 /* before the next address is tried beside a silent one (RFC 8305) */
#define KEEPALIVE_IDLE   120

static void wake(struct dial *dial)
{
    ev_feed_event(dial->loop, &dial->stream->io, EV_CUSTOM);
}

static void on_attempt(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    wake(watcher->data);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    wake(watcher->data);
}

static void restart_timer(struct dial *dial, ev_timer *timer, double after)
{
    ev_timer_stop(dial->loop, timer);
    ev_timer_init(timer, on_timer, after, 0);
    timer->data = dial;
    ev_timer_start(dial->loop, timer);
}

static const struct host *next_hop(const struct dial *dial)
{
    return dial->route.upstream ? &dial->route.upstream->host : &dial->route.host;
}

struct dial *dial_start(struct ev_loop *loop, const struct route *route, struct stream *stream)
{
    struct dial *dial = xalloc(sizeof(*dial));

    dial->route = *route;
    dial->loop = loop;
    dial->stream = stream;
    dial->lookup = lookup_start(loop, next_hop(dial), &stream->io);
    restart_timer(dial, &dial->deadline, RESOLVE_PATIENCE);
    return dial;
}

static PRINTF(2, 3) enum dial_status fail(struct dial *dial, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_vprintf(&dial->fault, format, args);
    va_end(args);
    return DIAL_FAILED;
}

/* An upstream proxy resolves names itself, but what is plainly local need not be sent to it. */
static bool upstream_target_is_blocked(struct dial *dial)
{
    const struct host *host = &dial->route.host;

    dial->address = host->address;
    if (streq(host->name, "localhost") || ends_with(host->name, ".localhost"))
        address_parse("127.0.0.1", &dial->address);
    else if (!host->is_address)
        return false;
    return !decide_address(dial->route.policy, &dial->address);
}

/* Only the addresses kept here are ever dialled, so a second answer cannot change the outcome. */
static enum dial_status check_answers(struct dial *dial)
{
    struct answers *answers = &dial->lookup->answers;
    const struct route *route = &dial->route;
    size_t kept = 0;

    if (route->upstream && route->policy && upstream_target_is_blocked(dial))
        return DIAL_BLOCKED;
    if (!dial->lookup->done && ev_is_active(&dial->deadline))
        return DIAL_WAITING;
    if (answers->count == 0)
        return route->upstream ? fail(dial, "the upstream proxy's name does not resolve")
                               : DIAL_UNRESOLVED;
    dial->address = answers->addresses[0];
    for (size_t i = 0; i < answers->count; i++)
        if (route->upstream || !route->policy ||
            decide_address(route->policy, &answers->addresses[i]))
            answers->addresses[kept++] = answers->addresses[i];
    answers->count = kept;
    if (kept == 0)
        return DIAL_BLOCKED;
    dial->step = STEP_CONNECT;
    restart_timer(dial, &dial->deadline, CONNECT_PATIENCE);
    return DIAL_CLEARED;
}

static void start_attempt(struct dial *dial)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(&dial->lookup->answers.addresses[dial->started],
                                       next_hop(dial)->port, &peer);
    int fd = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    ev_io *attempt = &dial->attempts[dial->started++];

    if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)) {
        dial->last_error = dial->last_error ? dial->last_error : errno;
        close_fd(&fd);
    }
    ev_io_init(attempt, on_attempt, fd, EV_WRITE);
    attempt->data = dial;
}

static int end_attempt(struct dial *dial, ev_io *attempt)
{
    ev_io_stop(dial->loop, attempt);
    return take_fd(&attempt->fd);
}

static void close_attempts(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++)
        close_fd(&(int){ end_attempt(dial, &dial->attempts[i]) });
}

/* Returns 1 if connected, 0 if undecided, -1 if failed. */
static int poll_attempt(struct dial *dial, ev_io *attempt)
{
    struct pollfd state = { .fd = attempt->fd, .events = POLLOUT };

    if (attempt->fd < 0)
        return -1;
    if (poll(&state, 1, 0) <= 0) {
        ev_io_start(dial->loop, attempt);
        return 0;
    }
    if (!(state.revents & POLLERR))
        return 1;

    /* A server may accept, speak and reset before we look. That still was a connection. */
    if (recv(attempt->fd, &(char){ 0 }, 1, MSG_PEEK) > 0)
        return 1;
    dial->last_error = errno;
    close(end_attempt(dial, attempt));
    return -1;
}

static void use_connection(struct dial *dial, size_t index)
{
    int fd = end_attempt(dial, &dial->attempts[index]);
    struct text *out = &dial->stream->out;

    dial->address = dial->lookup->answers.addresses[index];
    socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE);
    socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    stream_attach(dial->stream, fd);
    close_attempts(dial);
    dial->step = dial->route.upstream && dial->route.tunnels ? STEP_UPSTREAM : STEP_TLS;
    if (dial->step != STEP_UPSTREAM)
        return;

    AUTO_TEXT struct text authority = { 0 };
    host_format(&authority, &dial->route.host, 0);
    text_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority.data, authority.data);
    if (dial->route.upstream->credentials)
        text_printf(out, "Proxy-Authorization: Basic %s\r\n", dial->route.upstream->credentials);
    text_puts(out, "\r\n");
    http_init(&dial->reply, HTTP_RESPONSE);
    dial->reply.answers_head = true;
}

static enum dial_status connect_to_any(struct dial *dial)
{
    for (;;) {
        bool undecided = false;

        for (size_t i = 0; i < dial->started; i++) {
            int state = poll_attempt(dial, &dial->attempts[i]);

            if (state > 0) {
                use_connection(dial, i);
                return DIAL_CONNECTED;
            }
            undecided |= state == 0;
        }
        bool has_more = dial->started < dial->lookup->answers.count;
        if (undecided && (!has_more || ev_is_active(&dial->stagger)))
            return DIAL_WAITING;
        if (!has_more)
            return fail(dial, "%s%s", dial->route.upstream ? "the upstream proxy: " : "",
                        strerror(dial->last_error));
        start_attempt(dial);
        if (dial->started < dial->lookup->answers.count)
            restart_timer(dial, &dial->stagger, STAGGER);
    }
}

static enum dial_status await_upstream(struct dial *dial)
{
    struct stream *stream = dial->stream;
    AUTO_TEXT struct text no_body = { 0 };

    stream_flush(stream);
    stream_fill(stream);
    enum http_event event = http_parse(&dial->reply, &stream->in, &no_body);
    if (event == PARSED_PART && !stream->ending)
        return DIAL_WAITING;
    if (event != PARSED_HEAD)
        return fail(dial, "the upstream proxy gave no valid answer");
    if (dial->reply.parser.status_code != 200)
        return fail(dial, "the upstream proxy answered %u", dial->reply.parser.status_code);

    /* The parser stops just short of the head's last byte. */
    http_parse(&dial->reply, &stream->in, &no_body);
    dial->step = STEP_TLS;
    return DIAL_CONNECTED;
}

static enum dial_status shake_hands(struct dial *dial)
{
    struct stream *stream = dial->stream;

    /* Bytes from before the handshake would pass for the origin's own. */
    if (!stream->tls && stream->in.length == 0)
        stream->tls = tls_as_client(stream->io.fd, &dial->route.tls_name, dial->route.roots,
                                    dial->without_pss);
    if (!stream->tls)
        return fail(dial, "TLS could not be started");
    int r = tls_handshake(stream->tls);
    if (r == -EPROTO && !dial->without_pss && tls_may_have_refused_pss(stream->tls)) {
        stream_close(stream, dial->loop);
        dial->without_pss = true;
        dial->started = 0;
        dial->step = STEP_CONNECT;
        wake(dial);
        return DIAL_WAITING;
    }
    if (r == -EPROTO)
        tls_explain(&dial->fault, stream->tls);
    return r == 0 ? DIAL_CONNECTED : r == -EAGAIN ? DIAL_WAITING : DIAL_FAILED;
}

enum dial_status dial_advance(struct dial *dial)
{
    enum dial_status status = DIAL_CONNECTED;

    if (dial->step == STEP_RESOLVE)
        return check_answers(dial);
    if (dial->step == STEP_CONNECT)
        status = connect_to_any(dial);
    if (dial->step == STEP_UPSTREAM)
        status = await_upstream(dial);
    if (dial->step == STEP_TLS && dial->route.secure)
        status = shake_hands(dial);
    if (status == DIAL_WAITING && !ev_is_active(&dial->deadline))
        return fail(dial, "no answer within %g s", CONNECT_PATIENCE);
    return status;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    close_attempts(dial);
    ev_timer_stop(dial->loop, &dial->stagger);
    ev_timer_stop(dial->loop, &dial->deadline);
    lookup_free(dial->lookup);
    http_free(&dial->reply);
    text_free(&dial->fault);
    free(dial);
}
