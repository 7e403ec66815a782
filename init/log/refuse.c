#include "init/log/refuse.h"

#include <errno.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"

static const char *app_name = "unknown";
static void (*last_step)(const char *reason, int status);

void refuse_for(const char *app)
{
    app_name = app;
}

static void refuse_for_memory(void)
{
    refuse("raise the limit on memory", "out of memory");
}

void refuse_then(void (*handler)(const char *reason, int status))
{
    last_step = handler;
    on_out_of_memory(handler ? refuse_for_memory : NULL);
}

static noreturn void leave(int status, const char *reason)
{
    void (*handler)(const char *, int) = last_step;
    struct event event;

    if (status == EXIT_REFUSED) {
        struct json *json = audit_begin_from(&event, NULL, "capability_enforcement_refused", NULL);

        json_string(json, "app", app_name);
        json_string(json, "reason", reason);
        audit_end(&event);
    }
    last_step = NULL;
    if (handler)
        handler(reason, status);
    log_drain();
    _exit(status);
}

static PRINTF(3, 0) noreturn
    void explain(int status, const char *fix, const char *format, va_list args)
{
    struct text reason = { 0 };

    text_vprintf(&reason, format, args);
    log_error(fix, "%s", text_string(&reason));
    if (fix)
        text_printf(&reason, "; fix: %s", fix);
    leave(status, text_string(&reason));
}

void refuse(const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    explain(EXIT_REFUSED, fix, format, args);
}

void refuse_with(int status, const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    explain(status, fix, format, args);
}

void refuse_on_errors(const struct diags *diags)
{
    log_diags(diags);
    for (size_t i = 0; i < diags->count; i++) {
        struct text reason = { 0 };

        if (diags->items[i].is_error) {
            diag_format(&reason, &diags->items[i]);
            leave(EXIT_REFUSED, reason.data);
        }
    }
}

int must(int result, const char *what)
{
    const char *fix = NULL;

    if (result >= 0)
        return result;
    if (errno == EMFILE || errno == ENFILE)
        fix = "raise the limit on open files (docker run --ulimit nofile=1024)";
    else if (errno == EAGAIN || errno == ENOMEM)
        fix = "raise the limit on processes or memory (docker run --pids-limit, --memory)";
    refuse(fix, "cannot %s: %s", what, strerror(errno));
}

int must_succeed(int result, const char *what)
{
    if (result < 0)
        errno = -result;
    return must(result, what);
}

void must_watch(int events, const char *what)
{
    if (events & EV_ERROR)
        refuse("raise the limit on memory, or fs.epoll.max_user_watches", "cannot watch %s", what);
}

void refuse_for_loop(const char *call)
{
    (void)call;
    must(-1, "wait for events");
}
