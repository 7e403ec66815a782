#include "init/log/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/rate.h"
#include "init/log/readable.h"

/* Beyond our own line, for those that other processes may be writing at the same moment. */
#define SPARE_ROOM 16384

static struct {
    char boot_id[BOOT_ID_SIZE];
    int file;
    bool on_stderr;
    bool keeps_all;
    uint64_t lost; /* events that the file lacks */
    bool torn;     /* The last write left part of a line. */
} state = { .file = -1 };

void audit_open(const char *boot_id, int file, bool on_stderr)
{
    memmove(state.boot_id, boot_id, strnlen(boot_id, BOOT_ID_SIZE - 1));
    state.file = file;
    state.on_stderr = on_stderr;
}

void audit_keep_all(bool keeps_all)
{
    state.keeps_all = keeps_all;
}

bool audit_keeps_all(void)
{
    return state.keeps_all;
}

void audit_resume(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char last;

    state.torn = fd >= 0 && lseek(fd, -1, SEEK_END) >= 0 && read(fd, &last, 1) == 1 && last != '\n';
}

const char *audit_boot_id(void)
{
    return state.boot_id;
}

int audit_file(void)
{
    return state.file;
}

bool audit_is_on_stderr(void)
{
    return state.on_stderr;
}

void audit_leave_stderr(void)
{
    state.on_stderr = false;
}

static struct json *begin(struct event *event, const char *name, const char *app)
{
    *event = (struct event){ .name = name, .app = app, .json.out = &event->text };
    json_open_map(&event->json, NULL);
    return &event->json;
}

struct json *audit_begin_from(struct event *event, const char *source, const char *name,
                              const char *app)
{
    begin(event, name, app);
    event->source = source;
    if (!source)
        json_string(&event->json, "source", "agent-init");
    json_string(&event->json, "event", name);
    return &event->json;
}

struct json *audit_begin_as(struct event *event, const char *source, const char *name,
                            const char *app)
{
    struct json *json = begin(event, name, app);

    json_string(json, "source", source);
    json_string(json, "event", name);
    json_string(json, "bootId", state.boot_id);
    if (app)
        json_string(json, "app", app);
    return json;
}

struct json *audit_begin(struct event *event, const char *name, const char *app)
{
    return audit_begin_as(event, "agent-init", name, app);
}

/* Ends the line. */
static void add_time(struct text *line)
{
    struct timespec now = { 0 };

    clock_gettime(CLOCK_REALTIME, &now);
    text_printf(line, ",\"timestamp\":%lld,\"timestampMs\":%lld}\n", (long long)now.tv_sec,
                now.tv_sec * 1000LL + now.tv_nsec / 1000000);
}

/* A write to a full disk stops in mid-line, so the room is claimed first where that can be done. */
static bool reserve_room(size_t length)
{
    struct stat status;

    return fstat(state.file, &status) < 0 ||
           fallocate(state.file, FALLOC_FL_KEEP_SIZE, status.st_size, (off_t)length + SPARE_ROOM) ==
               0 ||
           (errno != ENOSPC && errno != EDQUOT);
}

/* One write to an O_APPEND file, so lines from several processes stay whole. */
static int append(const struct event *event)
{
    AUTO_TEXT struct text line = { 0 };

    text_puts(&line, state.torn ? "\n{" : "{");
    if (event->source)
        text_printf(&line, "\"source\":\"%s\",\"bootId\":\"%s\",", event->source, state.boot_id);
    text_puts(&line, event->text.data + 1);
    add_time(&line);
    ssize_t n = reserve_room(line.length) ? write(state.file, line.data, line.length) : -1;
    if (n < 0)
        return -errno;
    state.torn = n == 0 ? state.torn : line.data[n - 1] != '\n';
    return (size_t)n == line.length ? 0 : -ENOSPC;
}

static void record_loss(void)
{
    struct event event;

    if (state.lost == 0)
        return;
    json_number(audit_begin(&event, "events_lost", NULL), "count", (int64_t)state.lost);
    if (append(&event) == 0)
        state.lost = 0;
    text_free(&event.text);
}

static void report_left_out(const char *app, const char *kind, uint64_t count)
{
    struct event event;
    struct json *json = audit_begin(&event, "events_left_out", app);

    json_string(json, "kind", kind);
    json_number(json, "count", (int64_t)count);
    event.is_exempt = true;
    audit_end(&event);
}

static void summarise(void)
{
    rate_take_counts(report_left_out);
    readable_print_repeats();
    record_loss();
    if (state.lost)
        log_later(summarise);
}

bool audit_admit(const char *app, const char *kind)
{
    if (state.keeps_all || rate_admit(app, kind))
        return true;
    log_later(summarise);
    return false;
}

static void record(const struct event *event)
{
    record_loss();
    int r = append(event);

    if (r == 0)
        return;
    if (state.lost++ == 0)
        log_warning("free some space on its disk", "the audit log is missing events: %s",
                    strerror(-r));
    log_later(summarise);
}

static void print(const struct event *event)
{
    AUTO_TEXT struct text line = { 0 };

    if (event->source) {
        text_printf(&line, "[%s] %s}\n", event->source, event->text.data);
    } else {
        text_puts(&line, event->text.data);
        add_time(&line);
    }
    log_raw(&line);
}

static void print_readable(const struct event *event)
{
    AUTO_TEXT struct text json = { 0 };

    text_printf(&json, "%s}", event->text.data);
    if (!event->has_twin && readable_print(&json, log_format() == LOG_TEXT_IN_COLOUR))
        log_later(summarise);
}

void audit_end(struct event *event)
{
    /* A broker's line has Berth's keys in Berth's order, so ours come after them. */
    if (event->source && event->app)
        json_string(&event->json, "app", event->app);
    if (event->is_exempt || audit_admit(event->app, event->name)) {
        if (state.file >= 0)
            record(event);
        if (log_format() != LOG_BERTH)
            print_readable(event);
        else if (state.on_stderr && !event->is_only_for_file)
            print(event);
    }
    text_free(&event->text);
}
