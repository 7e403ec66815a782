#include "init/log/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKLOG_MAX   ((size_t)256 << 10)
#define PATIENCE_MS   500
#define SUMMARY_DELAY 2.0

static struct {
    int fd;
    bool quiet;
    enum log_format format;
    bool is_socket;
    bool may_block; /* It is no file, and we could not get a non-blocking copy. */
    bool stuck;     /* Patience has run out once, so it is not tried again. */
    struct text backlog;
    unsigned long left_out;
    struct ev_loop *loop;
    ev_io writable;
    ev_timer later;
    void (*summarise)(void);
} state = { .fd = STDERR_FILENO };

void log_inherit(bool quiet)
{
    struct stat status;

    state.quiet = quiet;
    if (fstat(state.fd, &status) < 0)
        return;
    state.is_socket = S_ISSOCK(status.st_mode);
    state.may_block = (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)) &&
                      !(fcntl(state.fd, F_GETFL) & O_NONBLOCK);
}

void log_open(bool quiet)
{
    log_inherit(quiet);

    /* O_NONBLOCK on the inherited description would reach the apps too, so open another. */
    int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = state.may_block ? open("/proc/self/fd/2", flags) : -1;
    state.may_block = state.may_block && fd < 0;

    /* A child may replace its fd 2 and still have something to say. */
    if (fd < 0)
        fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd >= 0)
        state.fd = fd;
}

int log_fd(void)
{
    return state.fd;
}

void log_set_format(enum log_format format)
{
    state.format = format;
}

enum log_format log_format(void)
{
    return state.format;
}

bool log_wants_colour(int fd)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

    return !(refusal && *refusal) && !(terminal && streq(terminal, "dumb")) && isatty(fd);
}

static bool wait_writable(int milliseconds)
{
    return poll(&(struct pollfd){ .fd = state.fd, .events = POLLOUT }, 1, milliseconds) > 0;
}

/* Whole lines up to PIPE_BUF, which a pipe takes in one piece, so writers never interleave. */
static ssize_t write_lines(const char *bytes, size_t length)
{
    const char *end = memrchr(bytes, '\n', smaller(length, PIPE_BUF));

    if (!end && !state.may_block)
        end = memchr(bytes, '\n', length);
    length = end ? (size_t)(end + 1 - bytes) : smaller(length, PIPE_BUF);
    if (state.is_socket)
        return send(state.fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (state.may_block && !wait_writable(0)) {
        errno = EAGAIN;
        return -1;
    }
    return write(state.fd, bytes, length);
}

/* Returns whether the backlog is empty. */
static bool flush(void)
{
    size_t done = 0;

    while (done < state.backlog.length) {
        ssize_t n = write_lines(state.backlog.data + done, state.backlog.length - done);

        if (n < 0 && errno == EAGAIN)
            break;
        done = n > 0 ? done + (size_t)n : state.backlog.length;
        state.stuck = false;
        if (done == state.backlog.length && state.left_out) {
            text_printf(&state.backlog,
                        "[agent-init] warning: %lu log lines were left out: stderr was not read\n",
                        state.left_out);
            state.left_out = 0;
        }
    }
    text_drop(&state.backlog, done);
    return state.backlog.length == 0;
}

static void drain(void)
{
    while (!flush() && !state.stuck)
        state.stuck = !wait_writable(PATIENCE_MS);
}

static void summarise_now(void)
{
    void (*summarise)(void) = state.summarise;

    state.summarise = NULL;
    if (summarise)
        summarise();
}

void log_drain(void)
{
    summarise_now();
    drain();
}

static void on_later(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    summarise_now();
}

void log_later(void (*summarise)(void))
{
    state.summarise = summarise;
    if (!state.loop || ev_is_active(&state.later))
        return;
    ev_timer_init(&state.later, on_later, SUMMARY_DELAY, 0);
    ev_timer_start(state.loop, &state.later);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    if (flush())
        ev_io_stop(loop, watcher);
}

void log_attach(struct ev_loop *loop)
{
    if (state.loop) {
        ev_io_stop(state.loop, &state.writable);
        ev_timer_stop(state.loop, &state.later);
    }
    state.loop = loop;
    ev_io_init(&state.writable, on_writable, state.fd, EV_WRITE);
    summarise_now();
    if (loop && state.backlog.length)
        ev_io_start(loop, &state.writable);
}

void log_forked(void)
{
    state.loop = NULL;
    state.summarise = NULL;
    state.left_out = 0;
    text_cut(&state.backlog, 0);
}

static void emit(const struct text *lines)
{
    int saved = errno;

    if (state.backlog.length >= BACKLOG_MAX) {
        state.left_out++;
        return;
    }
    text_add(&state.backlog, lines->data, lines->length);
    if (!state.loop)
        drain();
    else if (!ev_is_active(&state.writable) && !flush())
        ev_io_start(state.loop, &state.writable);
    errno = saved;
}

void log_raw(const struct text *lines)
{
    if (!state.quiet)
        emit(lines);
}

static PRINTF(4, 0) void print(const char *source, const char *severity, const char *fix,
                               const char *format, va_list args)
{
    AUTO_TEXT struct text message = { 0 }, lines = { 0 };

    text_vprintf(&message, format, args);
    text_printf(&lines, "[%s] %s", source, severity);
    text_puts_safe(&lines, text_string(&message));
    if (fix) {
        text_printf(&lines, "\n[%s]   fix: ", source);
        text_puts_safe(&lines, fix);
    }
    text_puts(&lines, "\n");
    emit(&lines);
}

void log_vfrom(const char *source, const char *format, va_list args)
{
    if (!state.quiet && state.format == LOG_BERTH)
        print(source, "", NULL, format, args);
}

void log_from(const char *source, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_vfrom(source, format, args);
    va_end(args);
}

void log_info(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (!state.quiet)
        print("agent-init", "", NULL, format, args);
    va_end(args);
}

void log_warning(const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print("agent-init", "warning: ", fix, format, args);
    va_end(args);
}

void log_error(const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print("agent-init", "error: ", fix, format, args);
    va_end(args);
}

void log_diags(const struct diags *diags)
{
    for (size_t i = 0; i < diags->count; i++) {
        struct diag diag = diags->items[i];
        AUTO_TEXT struct text line = { 0 };

        diag.is_error = true; /* The severity goes first here, as on our other lines. */
        diag_format(&line, &diag);
        if (diags->items[i].is_error)
            log_error(diag.fix, "%s", line.data);
        else
            log_warning(diag.fix, "%s", line.data);
    }
}
