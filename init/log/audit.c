#include "init/log/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "init/log/log.h"

static struct {
    char boot_id[BOOT_ID_SIZE];
    int file;
    bool on_stderr;
    bool failing;
    bool torn; /* The last write left part of a line. */
} state = { .file = -1 };

void audit_open(const char *boot_id, int file, bool on_stderr)
{
    memmove(state.boot_id, boot_id, strnlen(boot_id, BOOT_ID_SIZE - 1));
    state.file = file;
    state.on_stderr = on_stderr;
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

struct json *audit_begin_from(struct event *event, const char *source, const char *name,
                              const char *app)
{
    *event = (struct event){ .source = source, .app = app, .json.out = &event->text };
    json_open_map(&event->json, NULL);
    if (!source)
        json_string(&event->json, "source", "agent-init");
    json_string(&event->json, "event", name);
    return &event->json;
}

struct json *audit_begin(struct event *event, const char *name, const char *app)
{
    struct json *json = audit_begin_from(event, NULL, name, NULL);

    json_string(json, "bootId", state.boot_id);
    if (app)
        json_string(json, "app", app);
    return json;
}

/* One write to an O_APPEND file, so lines from several processes stay whole. */
static void record(const struct text *line)
{
    if (state.torn)
        state.torn = write(state.file, "\n", 1) != 1;
    ssize_t n = state.torn ? -1 : write(state.file, line->data, line->length);
    bool failed = n != (ssize_t)line->length;

    if (failed && !state.failing)
        log_warning("free some space on its disk", "the audit log is missing events: %s",
                    strerror(n < 0 ? errno : ENOSPC));
    state.failing = failed;
    state.torn |= failed && n > 0;
}

void audit_end(struct event *event)
{
    AUTO_TEXT struct text printed = { 0 }, recorded = { 0 };
    long long now = time(NULL);

    /* A broker's line has Berth's keys in Berth's order, so ours come after them. */
    if (event->app)
        json_string(&event->json, "app", event->app);
    const char *fields = event->text.data + 1;
    if (event->source && state.file >= 0)
        text_printf(&recorded, "{\"source\":\"%s\",\"bootId\":\"%s\",%s,\"timestamp\":%lld}\n",
                    event->source, state.boot_id, fields, now);
    if (event->source)
        text_printf(&printed, "[%s] {%s}\n", event->source, fields);
    else
        text_printf(&printed, "{%s,\"timestamp\":%lld}\n", fields, now);

    if (state.file >= 0)
        record(event->source ? &recorded : &printed);
    if (state.on_stderr)
        log_raw(&printed);
    text_free(&event->text);
}
