#include "init/broker/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/os/sockets.h"
#include "policy/decide.h"

#define CONNECT_PATIENCE 10.0
#define STAGGER          0.25 /* before the next address is tried beside a silent one (RFC 8305) */
#define KEEPALIVE_IDLE   120

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    stream_wake(watcher->data);
}

static void on_stream(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct dial *dial = watcher->data;

    (void)loop, (void)events;
    dial->is_due = true;
    stream_wake(dial->client);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    stream_wake(watcher->data);
}

static void restart_timer(struct dial *dial, ev_timer *timer, double after)
{
    ev_timer_stop(dial->stream.loop, timer);
    ev_timer_init(timer, on_timer, after, 0);
    timer->data = dial->client;
    ev_timer_start(dial->stream.loop, timer);
}

static const struct host *next_hop(const struct dial *dial)
{
    return dial->route.is_chained ? &dial->route.proxy : &dial->route.host;
}

struct dial *dial_start(const struct route *route, const char *proxy_credentials,
                        struct stream *client, struct turns *turns)
{
    struct dial *dial = xalloc(sizeof(*dial));

    dial->route = *route;
    dial->client = client;
    if (proxy_credentials)
        text_printf(&dial->authorization, "Proxy-Authorization: Basic %s\r\n", proxy_credentials);
    stream_init(&dial->stream, client->loop, on_stream, dial);
    dial->turns = turns;
    dial->is_due = true;
    dial->charge.budget = dial->stream.charge.budget = turns->budget;
    dial->lookup = lookup_start(client->loop, next_hop(dial), &client->io);
    return dial;
}

static PRINTF(2, 3) enum dial_status fail(struct dial *dial, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_vprintf(&dial->fault, format, args);
    va_end(args);
    if (!dial->error)
        dial->error = EHOSTUNREACH;
    return DIAL_FAILED;
}

/* An upstream proxy resolves names itself, but what is plainly local need not be sent to it. */
static bool find_local_address(const struct host *host, struct address *out)
{
    *out = host->address;
    if (streq(host->name, "localhost") || ends_with(host->name, ".localhost"))
        return address_parse("127.0.0.1", out);
    return host->is_address;
}

/* Whether the addresses that are dialled are the policy's to judge. */
static bool is_judged(const struct route *route)
{
    return !route->is_chained && !route->is_trusted;
}

static void note_address(struct dial *dial, size_t index)
{
    dial->address = dial->lookup->answers.addresses[index];
    if (is_judged(&dial->route))
        dial->route.peer = dial->address;
}

/* Only the addresses kept here are ever dialled, so a second answer cannot change the outcome. */
static enum dial_status check_answers(struct dial *dial, const struct policy *policy)
{
    struct answers *answers = &dial->lookup->answers;
    const struct route *route = &dial->route;
    size_t kept = 0;

    if (route->is_chained && find_local_address(&route->host, &dial->route.peer) &&
        !decide_address(policy, &route->peer)) {
        dial->address = route->peer;
        return DIAL_BLOCKED;
    }
    if (!dial->lookup->done)
        return DIAL_WAITING;
    if (dial->lookup->failure && route->is_chained)
        return fail(dial, "the upstream proxy's name does not resolve: %s", dial->lookup->failure);
    if (dial->lookup->failure) {
        text_puts(&dial->fault, dial->lookup->failure);
        return DIAL_UNRESOLVED;
    }
    dial->address = answers->addresses[0];
    for (size_t i = 0; i < answers->count; i++)
        if (!is_judged(route) || decide_address(policy, &answers->addresses[i]))
            answers->addresses[kept++] = answers->addresses[i];
    answers->count = kept;
    if (kept == 0)
        return DIAL_BLOCKED;
    note_address(dial, 0);
    dial->step = STEP_CONNECT;
    restart_timer(dial, &dial->deadline, CONNECT_PATIENCE);
    return DIAL_CLEARED;
}

static void start_attempt(struct dial *dial)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(&dial->lookup->answers.addresses[dial->started],
                                       next_hop(dial)->port, &peer);
    errno = EMFILE;
    int fd = budget_has_descriptors(dial->charge.budget, 1)
                 ? socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)
                 : -1;
    ev_io *attempt = &dial->attempts[dial->started++];

    if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)) {
        dial->error = dial->error ? dial->error : errno;
        close_fd(&fd);
    }
    ev_io_init(attempt, on_ready, fd, EV_WRITE);
    attempt->data = dial->client;
    charge_set(&dial->charge, 0, dial->charge.descriptors + (fd >= 0));
}

static void close_attempts(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        ev_io_stop(dial->stream.loop, &dial->attempts[i]);
        close_fd(&dial->attempts[i].fd);
    }
    charge_set(&dial->charge, 0, 0);
}

/* Returns 1 if connected, 0 if undecided, -1 if failed. */
static int poll_attempt(struct dial *dial, ev_io *attempt)
{
    struct pollfd state = { .fd = attempt->fd, .events = POLLOUT };

    if (attempt->fd < 0)
        return -1;
    if (poll(&state, 1, 0) <= 0) {
        ev_io_start(dial->stream.loop, attempt);
        return 0;
    }
    if (!(state.revents & POLLERR))
        return 1;

    /* A server may accept, speak and reset before we look. That still was a connection. */
    if (recv(attempt->fd, &(char){ 0 }, 1, MSG_PEEK) > 0)
        return 1;
    dial->error = errno;
    ev_io_stop(dial->stream.loop, attempt);
    close_fd(&attempt->fd);
    charge_set(&dial->charge, 0, dial->charge.descriptors - 1);
    return -1;
}

static void use_connection(struct dial *dial, size_t index)
{
    ev_io_stop(dial->stream.loop, &dial->attempts[index]);
    int fd = take_fd(&dial->attempts[index].fd);

    note_address(dial, index);
    socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE);
    socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    stream_attach(&dial->stream, fd);
    close_attempts(dial);
    dial->step = dial->route.is_chained && dial->route.tunnels ? STEP_UPSTREAM : STEP_TLS;
    if (dial->step != STEP_UPSTREAM)
        return;

    AUTO_TEXT struct text authority = { 0 };
    host_format(&authority, &dial->route.host, 0);
    text_printf(&dial->stream.out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority.data,
                authority.data, text_string(&dial->authorization));
    http1_expect_reply(&dial->parser, false);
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
            return fail(dial, "%s%s", dial->route.is_chained ? "the upstream proxy: " : "",
                        strerror(dial->error));
        start_attempt(dial);
        if (dial->started < dial->lookup->answers.count)
            restart_timer(dial, &dial->stagger, STAGGER);
    }
}

static enum dial_status await_upstream(struct dial *dial)
{
    struct stream *stream = &dial->stream;

    stream_flush(stream);
    stream_fill(stream);
    enum http1_event event = http1_parse(&dial->parser, &stream->in, &dial->reply);
    if (event == PARSED_PART && !stream->ending)
        return DIAL_WAITING;
    if (event != PARSED_HEAD)
        return fail(dial, "the upstream proxy gave no valid answer");
    if (dial->reply.head.status != 200)
        return fail(dial, "the upstream proxy answered %u", dial->reply.head.status);

    /* The parser stops just short of the head's last byte. */
    http1_parse(&dial->parser, &stream->in, &dial->reply);
    dial->step = STEP_TLS;
    return DIAL_CONNECTED;
}

static enum dial_status shake_hands(struct dial *dial)
{
    struct stream *stream = &dial->stream;

    if (!dial->is_due || !turn_take_time(&dial->turn, dial->turns, dial->client))
        return DIAL_WAITING;
    dial->is_due = false;

    /* Bytes from before the handshake would pass for the origin's own. */
    if (!stream->tls && stream->in.length == 0)
        stream->tls = tls_as_client(stream->io.fd, &dial->route.tls_name, dial->route.roots);
    if (!stream->tls)
        return fail(dial, "TLS could not be started");
    if (dial->route.offers_h2)
        tls_offer_h2(stream->tls);
    int r = tls_handshake(stream->tls);
    if (r == -EPROTO)
        tls_explain(&dial->fault, stream->tls);
    return r == 0 ? DIAL_CONNECTED : r == -EAGAIN ? DIAL_WAITING : DIAL_FAILED;
}

enum dial_status dial_advance(struct dial *dial, const struct policy *policy)
{
    enum dial_status status = DIAL_CONNECTED;

    if (dial->step == STEP_RESOLVE)
        return check_answers(dial, policy);
    if (dial->step == STEP_CONNECT)
        status = connect_to_any(dial);

    /* The policy may have changed since the addresses were checked. */
    if (dial->step != STEP_CONNECT && is_judged(&dial->route) &&
        !decide_address(policy, &dial->address))
        return DIAL_BLOCKED;
    if (dial->step == STEP_UPSTREAM)
        status = await_upstream(dial);
    if (dial->step == STEP_TLS && dial->route.secure)
        status = shake_hands(dial);
    if (status == DIAL_WAITING && !ev_is_active(&dial->deadline)) {
        dial->error = ETIMEDOUT;
        return fail(dial, "no answer within %g s", CONNECT_PATIENCE);
    }
    if (status == DIAL_WAITING)
        stream_watch(&dial->stream, !dial->turn.queue);
    return status;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    close_attempts(dial);
    turn_cancel(&dial->turn);
    ev_timer_stop(dial->stream.loop, &dial->stagger);
    ev_timer_stop(dial->stream.loop, &dial->deadline);
    lookup_free(dial->lookup);
    stream_close(&dial->stream);
    message_free(&dial->reply);
    text_wipe(&dial->authorization);
    text_free(&dial->fault);
    free(dial);
}
