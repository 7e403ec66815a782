#include "init/supervisor/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/supervisor/kills.h"
#include "init/supervisor/stdio.h"
#include "policy/util/file.h"

/* --json holds the output in memory, so it has a limit even when none is given. */
#define JSON_OUTPUT_MAX ((uint64_t)16 << 20)
#define CHUNK_SIZE      65536

struct stream {
    int command_end;
    ev_io reader, writer;
    struct text held; /* for the result, or until our own reader takes it */
    uint64_t bytes, limit;
    bool ended;
};

static struct {
    struct ev_loop *loop;
    bool active, collects;
    uint64_t limit;
    struct stream streams[2];
    int spill, spill_error;
    char *spill_path;
    uint64_t newlines;
    bool in_line; /* The last byte was not a newline. */
} state = { .spill = -1 };

static void end_stream(struct stream *stream)
{
    ev_io_stop(state.loop, &stream->reader);
    if (!stream->ended)
        close(stream->reader.fd);
    stream->ended = true;
}

/* Our stdout blocks, and the loop must not: a pipe with room takes PIPE_BUF bytes at once. */
static void pass_on(struct stream *stream)
{
    struct pollfd ready = { .fd = stream->writer.fd, .events = POLLOUT };
    size_t done = 0;

    while (done < stream->held.length && poll(&ready, 1, 0) > 0) {
        ssize_t n = write(ready.fd, stream->held.data + done,
                          smaller(stream->held.length - done, PIPE_BUF));

        if (n < 0 && errno == EAGAIN)
            break;
        done = n < 0 ? stream->held.length : done + (size_t)n;
        if (n < 0 && state.spill < 0)
            end_stream(stream); /* The command gets SIGPIPE, as it would without us. */
    }
    text_drop(&stream->held, done);
    if (stream->held.length) {
        ev_io_stop(state.loop, &stream->reader);
        ev_io_start(state.loop, &stream->writer);
        return;
    }
    ev_io_stop(state.loop, &stream->writer);
    if (!stream->ended)
        ev_io_start(state.loop, &stream->reader);
    else if (stream->writer.fd == STDOUT_FILENO)
        stdio_release(STDOUT_FILENO);
}

static void spill(const char *bytes, size_t length)
{
    for (const char *at = bytes; (at = memchr(at, '\n', (size_t)(bytes + length - at))); at++)
        state.newlines++;
    state.in_line = bytes[length - 1] != '\n';
    if (state.spill >= 0 && !state.spill_error)
        state.spill_error = -fd_write_all(state.spill, bytes, length);
}

/* Returns whether there was anything to read. */
static bool take_in(struct stream *stream)
{
    static char chunk[CHUNK_SIZE];
    ssize_t n = read(stream->reader.fd, chunk, sizeof(chunk));

    if (n == 0)
        end_stream(stream);
    if (n == 0 && !state.collects)
        pass_on(stream);
    if (n <= 0)
        return false;
    spill(chunk, (size_t)n);
    if (stream->bytes < stream->limit &&
        !text_try_add(&stream->held, chunk, smaller((size_t)n, stream->limit - stream->bytes)))
        stream->limit = stream->bytes;
    stream->bytes += (uint64_t)n;
    if (!state.collects)
        pass_on(stream);
    return true;
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    if (events & EV_READ)
        take_in(watcher->data);
    else
        pass_on(watcher->data);
}

void output_open(struct ev_loop *loop, const struct settings *settings, const struct trust *trust)
{
    state.loop = loop;
    state.collects = settings->json;
    state.active = settings->json || settings->caps_output || settings->spill_path;
    state.limit = settings->caps_output ? settings->max_output
                  : settings->json      ? JSON_OUTPUT_MAX
                                        : UINT64_MAX;
    if (settings->spill_path) {
        state.spill =
            walk_open_output(settings->spill_path, 0, trust, "the spill file", &state.spill_path);
        must(ftruncate(state.spill, 0), "empty the spill file");
    }
    for (int i = 0; i < 2 && state.active; i++) {
        struct stream *stream = &state.streams[i];
        int ends[2];

        must(pipe2(ends, O_CLOEXEC), "make a pipe");
        must(fcntl(ends[0], F_SETFL, O_NONBLOCK), "set up a pipe");
        stream->command_end = ends[1];
        stream->limit = state.limit;
        ev_io_init(&stream->reader, on_ready, ends[0], EV_READ);
        ev_io_init(&stream->writer, on_ready, STDOUT_FILENO + i, EV_WRITE);
        stream->reader.data = stream->writer.data = stream;
        ev_io_start(state.loop, &stream->reader);
    }
}

void output_redirect(int stdio[3])
{
    for (int i = 0; i < 2 && state.active; i++)
        stdio[STDOUT_FILENO + i] = state.streams[i].command_end;
}

void output_hand_over(const struct plan *plan)
{
    for (int i = 0; i < 2 && state.active; i++)
        close_fd(&state.streams[i].command_end);
    stdio_release(STDIN_FILENO);
    if (!state.active && plan->kind != RUN_LEARN)
        stdio_release(STDOUT_FILENO);
}

bool output_drain(void)
{
    bool waiting = false;

    for (struct stream *stream = state.streams; state.active && stream < state.streams + 2;
         stream++) {
        while (!stream->ended && take_in(stream))
            continue;
        end_stream(stream);
        waiting |= !state.collects && stream->held.length > 0;
    }
    return waiting;
}

static uint64_t total_bytes(void)
{
    return state.streams[0].bytes + state.streams[1].bytes;
}

static bool is_truncated(void)
{
    return state.streams[0].bytes > state.streams[0].limit ||
           state.streams[1].bytes > state.streams[1].limit;
}

/* In pieces, cut between characters: as JSON, a stream can take six times its size. */
static void print_stream(struct json *json, const char *key, const struct text *held)
{
    json_raw(json, key, "\"");
    for (size_t start = 0, end = 0; end < held->length; start = end) {
        AUTO_TEXT struct text quoted = { 0 };
        uint32_t unused;

        while (end < smaller(held->length, start + PIPE_BUF)) {
            size_t size = utf8_decode(held->data + end, held->length - end, &unused);

            end += size ? size : 1;
        }
        json_bytes(&(struct json){ .out = &quoted }, NULL, held->data + start, end - start);
        text_add(json->out, quoted.data + 1, quoted.length - 2);
        if (json->out->length >= CHUNK_SIZE) {
            fd_write_all(STDOUT_FILENO, json->out->data, json->out->length);
            text_cut(json->out, 0);
        }
    }
    text_puts(json->out, "\"");
}

static void print_result(const struct outcome *outcome)
{
    AUTO_TEXT struct text result = { 0 };
    struct json json = { .out = &result };

    json_open_map(&json, NULL);
    json_number(&json, "exitCode", outcome->exit_code);
    print_stream(&json, "stdout", &state.streams[0].held);
    print_stream(&json, "stderr", &state.streams[1].held);
    json_bool(&json, "timedOut", outcome->timed_out);
    json_bool(&json, "truncated", is_truncated());
    json_string(&json, "containment", outcome->containment);
    json_strings(&json, "denied", outcome->denied ? outcome->denied : &(struct strings){ 0 });
    if (state.spill >= 0) {
        json_open_map(&json, "spill");
        json_string(&json, "path", state.spill_path);
        json_number(&json, "bytes", (int64_t)total_bytes());
        json_number(&json, "lines", (int64_t)(state.newlines + state.in_line));
        json_bool(&json, "complete", !state.spill_error);
        json_close(&json);
    }
    if (outcome->hints.count)
        json_strings(&json, "hints", &outcome->hints);
    kills_write(&json);
    if (outcome->error)
        json_string(&json, "error", outcome->error);
    json_close(&json);
    text_puts(&result, "\n");
    fd_write_all(STDOUT_FILENO, result.data, result.length);
}

void output_report(const struct settings *settings, const struct outcome *outcome)
{
    if (state.spill_error)
        log_warning("free some space", "%s is incomplete: %s", state.spill_path,
                    strerror(state.spill_error));
    if (settings->json)
        print_result(outcome);
    else if (state.spill >= 0 && !state.spill_error)
        log_info("%sall %" PRIu64 " bytes, %" PRIu64 " lines, are in %s",
                 is_truncated() ? "output truncated; " : "", total_bytes(),
                 state.newlines + state.in_line, state.spill_path);
    else if (is_truncated())
        log_info("output truncated at %" PRIu64 " bytes a stream; there were %" PRIu64
                 " bytes, %" PRIu64 " lines",
                 state.limit, total_bytes(), state.newlines + state.in_line);
}
