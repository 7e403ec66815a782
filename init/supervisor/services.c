#include "init/supervisor/services.h"

#include <errno.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/supervisor/signals.h"

#define FIRST_DELAY 0.05
#define DELAY_MAX   5.0
#define STABLE      10.0 /* After running this long, a service starts over from the first delay. */
#define HEAD_START  0.01

static struct service **all;
static size_t all_count;
static struct ev_loop *timers;
static bool stopping, finishing;

static struct {
    ev_timer timer;
    ev_io *listeners;
    size_t listener_count;
} head_start;

struct service *const *services_list(size_t *count)
{
    *count = all_count;
    return all;
}

static void retry_later(struct service *service)
{
    ev_now_update(timers);
    if (service->delay == 0 || ev_now(timers) - service->started > STABLE)
        service->delay = FIRST_DELAY;
    else
        service->delay = service->delay * 2 < DELAY_MAX ? service->delay * 2 : DELAY_MAX;
    ev_timer_set(&service->retry, service->delay, 0);
    ev_timer_start(timers, &service->retry);
}

void services_launch(struct service *service)
{
    pid_t pid = fork();

    if (pid == 0) {
        log_forked();
        refuse_then(NULL);
        service->become(service);
        log_error(NULL, "cannot start %s: %s", service->name, strerror(errno));
        _exit(EXIT_NOT_FOUND);
    }
    service->pid = pid > 0 ? pid : 0;
    service->started = ev_now(timers);
    if (pid < 0) {
        log_warning("raise the limit on processes", "cannot start %s yet: %s", service->name,
                    strerror(errno));
        retry_later(service);
    }
}

static void on_retry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct service *service = watcher->data;

    (void)loop, (void)events;
    if (stopping)
        return;
    services_launch(service);
    service->restarts += service->pid != 0;
}

void services_launch_all(void)
{
    ev_timer_stop(timers, &head_start.timer);
    while (head_start.listener_count > 0)
        ev_io_stop(timers, &head_start.listeners[--head_start.listener_count]);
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
        ev_io_start(timers, &head_start.listeners[i]);
    ev_timer_init(&head_start.timer, on_head_start_over, HEAD_START, 0);
    ev_timer_start(timers, &head_start.timer);
}

void services_open(struct ev_loop *loop)
{
    timers = loop;
}

void services_add(struct service *service)
{
    ev_init(&service->retry, on_retry);
    service->retry.data = service;
    *APPEND(all, all_count) = service;
}

void services_on_exit(pid_t pid, int status)
{
    for (size_t i = 0; i < all_count; i++) {
        struct service *service = all[i];
        struct event event;

        if (service->pid != pid)
            continue;
        service->pid = 0;
        service->exit_code = exit_code_of(status);
        if (stopping)
            return;
        if (service->exited)
            service->exited(service);
        service->finished = service->restart == RESTART_NEVER ||
                            (service->restart == RESTART_ON_FAILURE && status == 0);
        struct json *json = audit_begin(&event, "service_exited", NULL);
        json_string(json, "service", service->name);
        json_number(json, "exitCode", service->exit_code);
        json_bool(json, "restarting", !service->finished);
        audit_end(&event);
        if (!service->finished || status != 0)
            log_warning(NULL, "%s exited with status %d%s", service->name, service->exit_code,
                        service->finished ? "" : "; restarting it");
        if (!service->finished)
            retry_later(service);
    }
}

void services_stop_restarting(void)
{
    stopping = true;
}

void services_finish(void)
{
    for (size_t i = 0; i < all_count && !finishing; i++)
        if (all[i]->pid && all[i]->finish_signal)
            kill(all[i]->pid, all[i]->finish_signal);
    finishing = true;
}
