#include "init/supervisor/watchers.h"

#include <stdio.h>

#include "init/os/sockets.h"

static struct {
    int fd;
    uint32_t missed;
} watchers[WATCHERS_MAX];
static size_t count;

bool watchers_add(int fd)
{
    if (count == WATCHERS_MAX)
        return false;
    watchers[count].fd = fd;
    watchers[count++].missed = 0;
    return true;
}

bool watchers_remove(int fd)
{
    for (size_t i = 0; i < count; i++) {
        if (watchers[i].fd == fd) {
            watchers[i] = watchers[--count];
            return true;
        }
    }
    return false;
}

size_t watchers_count(void)
{
    return count;
}

void watchers_tell(enum watch_kind kind, const char *app, uint64_t id, const char *format, ...)
{
    struct watch_event event = { .kind = kind, .id = id };
    va_list args;

    if (count == 0)
        return;
    snprintf(event.app, sizeof(event.app), "%s", app);
    va_start(args, format);
    vsnprintf(event.text, sizeof(event.text), format, args);
    va_end(args);
    for (size_t i = 0; i < count; i++) {
        event.missed = watchers[i].missed;
        bool is_sent = message_send(watchers[i].fd, &event, sizeof(event), -1) == 0;
        watchers[i].missed = is_sent ? 0 : event.missed + 1;
    }
}
