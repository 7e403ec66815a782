#include "init/os/tunnel.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "init/os/sockets.h"

#define COPY_SIZE      16384
#define PIPE_SIZE      (1 << 20)
#define SPARE_PIPES    4
#define SPARE_LIFETIME 1.0
#define TURNS_MAX      4 /* for one flow, before others get theirs */

/* The kernel's budget for pipes is per uid across the whole host, so spares are not kept long. */
static int spares[SPARE_PIPES][2];
static size_t spare_count;
static ev_timer spare_expiry;

void socket_set_abortive(int fd, bool abortive)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = abortive },
               sizeof(struct linger));
}

void socket_abort(int fd)
{
    socket_set_abortive(fd, true);
    close(fd);
}

bool socket_probe_peer(int fd)
{
    socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)PROBE_INTERVAL);
    socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    return poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0; /* an error, or a hang-up */
}

static void on_spare_expiry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    for (; spare_count > 0; spare_count--) {
        close(spares[spare_count - 1][0]);
        close(spares[spare_count - 1][1]);
    }
}

static bool take_pipe(struct flow *flow)
{
    if (budget_is_tight(flow->charge.budget) || !budget_has_descriptors(flow->charge.budget, 2))
        return false;
    if (spare_count > 0) {
        memcpy(flow->pipe, spares[--spare_count], sizeof(flow->pipe));
        return true;
    }
    if (pipe2(flow->pipe, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    return true;
}

static void return_pipe(struct ev_loop *loop, struct flow *flow)
{
    if (flow->pipe[0] >= 0 && flow->piped == 0 && spare_count < SPARE_PIPES) {
        memcpy(spares[spare_count++], flow->pipe, sizeof(flow->pipe));
        flow->pipe[0] = flow->pipe[1] = -1;
        if (!ev_is_active(&spare_expiry)) {
            ev_timer_init(&spare_expiry, on_spare_expiry, SPARE_LIFETIME, 0);
            ev_timer_start(loop, &spare_expiry);
        }
    }
    close_fd(&flow->pipe[0]);
    close_fd(&flow->pipe[1]);
    flow->piped = 0;
}

static struct flow *opposite(struct tunnel *tunnel, const struct flow *flow)
{
    return &tunnel->flows[flow == tunnel->flows];
}

static bool is_gated(const struct tunnel *tunnel, const struct flow *flow)
{
    return tunnel->gate && flow == tunnel->flows;
}

static bool has_bytes_to_send(const struct tunnel *tunnel, const struct flow *flow)
{
    return (flow->held.length || flow->piped) && !is_gated(tunnel, flow);
}

static void count(struct tunnel *tunnel, const struct flow *flow, size_t taken, size_t sent)
{
    size_t written = flow == tunnel->flows ? sent : 0, read = flow == tunnel->flows ? 0 : taken;

    meter_add(&tunnel->total, written, read);
    meter_add(tunnel->meter, written, read);
}

/* Returns whether all that the flow held has gone. */
static bool send_on(struct tunnel *tunnel, struct flow *flow)
{
    int to = opposite(tunnel, flow)->io.fd;
    ssize_t n = flow->piped ? splice(flow->pipe[0], NULL, to, NULL, flow->piped, SPLICE_F_NONBLOCK)
                            : send(to, flow->held.data, flow->held.length, MSG_NOSIGNAL);

    if (n < 0 && errno == EAGAIN)
        return false;
    flow->has_moved = true;
    count(tunnel, flow, 0, n > 0 ? (size_t)n : 0);
    if (n < 0) {
        /* What the peer sent before it stopped listening, such as an early reply, still counts. */
        tunnel->broken |= errno != EPIPE;
        flow->done = true;
    } else if (flow->piped) {
        flow->piped -= (size_t)n;
    } else {
        text_drop(&flow->held, (size_t)n);
    }
    if (flow->done || flow->piped == 0)
        return_pipe(tunnel->loop, flow);
    if (flow->done || flow->held.length == 0)
        text_free(&flow->held);
    return !flow->done && !has_bytes_to_send(tunnel, flow);
}

/* Returns whether more may be waiting. */
static bool take_in(struct tunnel *tunnel, struct flow *flow)
{
    static char buffer[COPY_SIZE];
    bool splicing = flow->is_bulk && !is_gated(tunnel, flow) && take_pipe(flow);
    ssize_t n =
        splicing ? splice(flow->io.fd, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK) : 0;

    /* splice() never gets past TCP's urgent mark, and may even report the end there. */
    if (n == 0 || (n < 0 && errno == EAGAIN)) {
        splicing = false;
        return_pipe(tunnel->loop, flow);
        n = read(flow->io.fd, buffer, sizeof(buffer));
    }
    if (n == 0 || (n < 0 && errno != EAGAIN)) {
        tunnel->broken |= n < 0;
        flow->at_end = true;
    }
    if (n <= 0) {
        return_pipe(tunnel->loop, flow);
        return false;
    }
    count(tunnel, flow, (size_t)n, 0);
    charge_note_read(&flow->charge, flow->io.fd, (size_t)n);
    if (splicing) {
        flow->piped = (size_t)n;
    } else {
        /* Most writes succeed whole, and then nothing need be kept. */
        ssize_t sent = is_gated(tunnel, flow)
                           ? 0
                           : send(opposite(tunnel, flow)->io.fd, buffer, (size_t)n, MSG_NOSIGNAL);

        tunnel->broken |= sent < 0 && errno == ECONNRESET;
        sent = sent < 0 ? 0 : sent;
        count(tunnel, flow, 0, (size_t)sent);
        if (sent < n)
            text_add(&flow->held, buffer + sent, (size_t)(n - sent));
    }
    flow->is_bulk = n >= COPY_SIZE;
    return flow->is_bulk;
}

static void consult_gate(struct tunnel *tunnel, struct flow *flow)
{
    enum gate gate = flow->held.length ? tunnel->gate(tunnel, &flow->held) : GATE_WAIT;

    if (gate == GATE_OPEN || (flow->at_end && flow->held.length == 0))
        tunnel->gate = NULL;
    else if (gate == GATE_SHUT || flow->at_end)
        tunnel->broken = flow->done = tunnel->flows[1].done = true;
}

/* What this socket has been given is whole, and must now arrive even if we die. */
static void pass_end(struct flow *to)
{
    socket_set_abortive(to->io.fd, false);
    to->is_abortive = false;
    if (!to->done)
        shutdown(to->io.fd, SHUT_WR);
}

static void advance(struct tunnel *tunnel, struct flow *flow, bool readable)
{
    for (int turn = 0; !flow->done; turn++) {
        if (is_gated(tunnel, flow))
            consult_gate(tunnel, flow);
        if (flow->done || (has_bytes_to_send(tunnel, flow) && !send_on(tunnel, flow)))
            return;
        if (flow->at_end) {
            flow->done = true;
            if (tunnel->broken)
                opposite(tunnel, flow)->done = true;
            else
                pass_end(opposite(tunnel, flow));
        } else if (readable && turn < TURNS_MAX) {
            readable = take_in(tunnel, flow);
        } else {
            return;
        }
    }
}

static void finish(struct tunnel *tunnel)
{
    ev_timer_stop(tunnel->loop, &tunnel->probe);
    for (struct flow *flow = tunnel->flows; flow < tunnel->flows + 2; flow++) {
        ev_io_stop(tunnel->loop, &flow->io);
        if (flow->is_abortive != tunnel->broken)
            socket_set_abortive(flow->io.fd, tunnel->broken);
        close(flow->io.fd);
        charge_set(&flow->charge, 0, 0);
        return_pipe(tunnel->loop, flow);
        text_free(&flow->held);
    }
    tunnel->closed(tunnel);
}

static void watch_or_finish(struct tunnel *tunnel)
{
    if (tunnel->flows[0].done && tunnel->flows[1].done) {
        finish(tunnel);
        return;
    }
    for (struct flow *flow = tunnel->flows; flow < tunnel->flows + 2; flow++) {
        bool is_stalled = has_bytes_to_send(tunnel, flow),
             is_full = has_bytes_to_send(tunnel, opposite(tunnel, flow));
        size_t kernel = charge_fit_socket(&flow->charge, flow->io.fd, is_stalled, is_full);

        charge_set(&flow->charge, kernel + flow->piped + flow->held.capacity,
                   flow->pipe[0] >= 0 ? 3 : 1);
        watch_for(tunnel->loop, &flow->io,
                  (flow->done || is_stalled ? 0 : EV_READ) | (is_full ? EV_WRITE : 0));
        if ((flow->done || is_stalled) && !ev_is_active(&tunnel->probe))
            ev_timer_again(tunnel->loop, &tunnel->probe);
    }
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct tunnel *tunnel = watcher->data;
    struct flow *flow = (struct flow *)watcher;

    (void)loop;
    if (events & EV_WRITE)
        advance(tunnel, opposite(tunnel, flow), false);
    if (events & EV_READ)
        advance(tunnel, flow, true);
    watch_or_finish(tunnel);
}

static bool has_gone(struct tunnel *tunnel, const struct flow *flow)
{
    if (flow == tunnel->flows && tunnel->client_has_closed)
        return tunnel->client_has_closed(tunnel, flow->io.fd);
    return socket_probe_peer(flow->io.fd);
}

/* A socket that is not being read cannot tell us that its peer has gone. */
static void on_probe(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct tunnel *tunnel = watcher->data;
    struct flow *upload = tunnel->flows, *download = tunnel->flows + 1;
    bool is_stalled = has_bytes_to_send(tunnel, upload);

    (void)events;
    if ((upload->done && upload->at_end) || is_stalled)
        tunnel->broken |= !upload->has_moved && has_gone(tunnel, upload);
    tunnel->broken |= download->done && download->at_end && has_gone(tunnel, download);
    upload->has_moved = false;
    if (!is_stalled && !upload->done && !download->done)
        ev_timer_stop(loop, watcher);
    if (tunnel->broken)
        finish(tunnel);
}

void tunnel_start(struct tunnel *tunnel, struct ev_loop *loop, int client, int origin,
                  void (*closed)(struct tunnel *))
{
    tunnel->loop = loop;
    tunnel->closed = closed;
    ev_timer_init(&tunnel->probe, on_probe, 0, PROBE_INTERVAL);
    tunnel->probe.data = tunnel;
    for (struct flow *flow = tunnel->flows; flow < tunnel->flows + 2; flow++) {
        ev_io_init(&flow->io, on_ready, flow == tunnel->flows ? client : origin, 0);
        flow->io.data = tunnel;
        flow->pipe[0] = flow->pipe[1] = -1;
        flow->is_abortive = true; /* Our own death must not look like the end of the stream. */
        socket_set_abortive(flow->io.fd, true);
    }
    advance(tunnel, &tunnel->flows[1], false);
    advance(tunnel, &tunnel->flows[0], false);
    watch_or_finish(tunnel);
}

void tunnel_abort(struct tunnel *tunnel)
{
    tunnel->broken = true;
    finish(tunnel);
}

void watch_for(struct ev_loop *loop, ev_io *watcher, int events)
{
    int current = ev_is_active(watcher) ? watcher->events & (EV_READ | EV_WRITE) : 0;

    if (events == current)
        return;
    ev_io_stop(loop, watcher);
    ev_io_modify(watcher, events);
    if (events)
        ev_io_start(loop, watcher);
}
