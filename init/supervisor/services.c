#include "init/supervisor/services.h"

#include <errno.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/sockets.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/control.h"
#include "init/supervisor/supervisor.h"

#define FIRST_DELAY 0.05
#define DELAY_MAX   5.0
#define SETTLED     10.0 /* After running this long, a service starts over from the first delay. */
#define HEAD_START  0.01
#define USED_MAX    4096

static struct kept **all;
static size_t all_count;
static struct strings used;
static bool finishing;

static struct {
    ev_timer timer;
    ev_io *listeners;
    size_t listener_count;
} head_start;

struct kept *const *services_list(size_t *count)
{
    *count = all_count;
    return all;
}

const struct strings *services_used(void)
{
    return &used;
}

static void retry_later(struct kept *kept)
{
    ev_now_update(supervisor.loop);
    if (kept->delay == 0 || ev_now(supervisor.loop) - kept->started > SETTLED)
        kept->delay = FIRST_DELAY;
    else
        kept->delay = kept->delay * 2 < DELAY_MAX ? kept->delay * 2 : DELAY_MAX;
    ev_timer_set(&kept->retry, kept->delay, 0);
    ev_timer_start(supervisor.loop, &kept->retry);
}

void services_launch(struct kept *kept)
{
    pid_t pid = fork();

    if (pid == 0) {
        log_forked();
        kept->become(kept);
        log_error(NULL, "cannot start %s: %s", kept->name, strerror(errno));
        _exit(EXIT_NOT_FOUND);
    }
    kept->pid = pid > 0 ? pid : 0;
    kept->started = ev_now(supervisor.loop);
    if (pid < 0) {
        log_warning("raise the limit on processes", "cannot start %s yet: %s", kept->name,
                    strerror(errno));
        retry_later(kept);
    }
}

static void on_retry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct kept *kept = watcher->data;

    (void)loop, (void)events;
    if (supervisor.stopping)
        return;
    services_launch(kept);
    kept->restarts += kept->pid != 0;
}

void services_launch_all(void)
{
    ev_timer_stop(supervisor.loop, &head_start.timer);
    while (head_start.listener_count > 0)
        ev_io_stop(supervisor.loop, &head_start.listeners[--head_start.listener_count]);
    for (size_t i = 0; i < all_count && !finishing; i++)
        if (all[i]->started == 0)
            services_launch(all[i]);
}

static void on_first_client(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    services_launch_all();
}

static void on_head_start_over(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
    services_launch_all();
}

void services_launch_soon(void)
{
    for (size_t i = 0; i < all_count; i++) {
        for (size_t j = 0; j < all[i]->listener_count; j++) {
            ev_io *listener = APPEND(head_start.listeners, head_start.listener_count);

            ev_io_init(listener, on_first_client, all[i]->listeners[j], EV_READ);
        }
    }
    for (size_t i = 0; i < head_start.listener_count; i++)
        ev_io_start(supervisor.loop, &head_start.listeners[i]);
    ev_timer_init(&head_start.timer, on_head_start_over, HEAD_START, 0);
    ev_timer_start(supervisor.loop, &head_start.timer);
}

struct kept *services_add(const char *name, enum restart restart,
                          void (*become)(const struct kept *))
{
    struct kept *kept = xalloc(sizeof(*kept));

    *kept = (struct kept){ .name = name, .restart = restart, .become = become, .channel = -1 };
    ev_init(&kept->retry, on_retry);
    kept->retry.data = kept;
    *APPEND(all, all_count) = kept;
    return kept;
}

void services_on_exit(pid_t pid, int status)
{
    for (size_t i = 0; i < all_count; i++) {
        struct kept *kept = all[i];
        struct event event;

        if (kept->pid != pid)
            continue;
        kept->pid = 0;
        kept->exit_code = exit_code_of(status);
        if (supervisor.stopping)
            return;
        approvals_withdraw(kept->channel, EVERY_TICKET);
        kept->finished =
            kept->restart == RESTART_NEVER || (kept->restart == RESTART_ON_FAILURE && status == 0);
        struct json *json = audit_begin(&event, "service_exited", NULL);
        json_string(json, "service", kept->name);
        json_number(json, "exitCode", kept->exit_code);
        json_bool(json, "restarting", !kept->finished);
        audit_end(&event);
        if (!kept->finished || status != 0)
            log_warning(NULL, "%s exited with status %d%s", kept->name, kept->exit_code,
                        kept->finished ? "" : "; restarting it");
        if (!kept->finished)
            retry_later(kept);
    }
}

void services_finish(void)
{
    for (size_t i = 0; i < all_count && !finishing; i++)
        if (all[i]->pid && !all[i]->daemon)
            kill(all[i]->pid, SIGNAL_FINISH);
    finishing = true;
}

static void answer_broker(int channel, uint64_t ticket, size_t app, enum note_kind answer)
{
    struct note note = { .kind = answer, .app = (uint32_t)app, .ticket = ticket };

    message_send(channel, &note, sizeof(note), -1);
}

/* Returns whether there was one. */
static bool read_note(const struct kept *kept)
{
    struct note note;
    ssize_t n = recv(kept->channel, &note, sizeof(note), MSG_DONTWAIT);

    if (n != sizeof(note) || note.app >= supervisor.plan->app_count)
        return n > 0;
    note.text[sizeof(note.text) - 1] = '\0';
    if (note.kind == NOTE_ASK)
        approvals_ask(note.app, note.text, kept->channel, note.ticket, answer_broker);
    else if (note.kind == NOTE_WITHDRAW)
        approvals_withdraw(kept->channel, note.ticket);
    else if (note.kind == NOTE_DENIED)
        status_note_denied(note.app, note.text);
    else if (note.kind == NOTE_USED && used.count < USED_MAX && !strings_has(&used, note.text))
        strings_add(&used, note.text);
    return true;
}

static void on_note(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    must_watch(events, "the broker's channel");
    read_note(watcher->data);
}

void services_watch_channel(struct kept *kept)
{
    ev_io_init(&kept->notes, on_note, kept->channel, EV_READ);
    kept->notes.data = kept;
    ev_io_start(supervisor.loop, &kept->notes);
}

void services_read_notes(void)
{
    for (size_t i = 0; i < all_count; i++)
        while (ev_is_active(&all[i]->notes) && read_note(all[i]))
            continue;
}
