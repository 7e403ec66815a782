#include "init/supervisor/approvals.h"

#include <stdlib.h>

#include "init/log/audit.h"

/* For each app, so that one cannot crowd out another's questions. */
#define PENDING_MAX 32

struct question {
    uint64_t id;
    size_t app;
    char *request;
    int fd;
    uint64_t ticket;
    answer_function *answer;
    ev_timer patience;
};

static struct ev_loop *timers;
static const struct app *apps;
static struct question **pending;
static size_t pending_count;
static struct strings always; /* "app request" */
static uint64_t last_id;

void approvals_open(struct ev_loop *loop, const struct plan *plan)
{
    timers = loop;
    apps = plan->apps;
}

static void record(const char *name, const struct question *question)
{
    struct event event;
    struct json *json = audit_begin(&event, name, apps[question->app].name);

    json_number(json, "id", (int64_t)question->id);
    json_string(json, "request", question->request);
    audit_end(&event);
}

static struct question *take(size_t index)
{
    struct question *question = pending[index];

    memmove(&pending[index], &pending[index + 1],
            (--pending_count - index) * sizeof(struct question *));
    ev_timer_stop(timers, &question->patience);
    return question;
}

/* NOTE_WITHDRAW ends it with no answer. */
static void resolve(struct question *question, enum note_kind outcome)
{
    record(outcome == NOTE_APPROVED   ? "approval_granted"
           : outcome == NOTE_REJECTED ? "approval_rejected"
           : outcome == NOTE_WITHDRAW ? "approval_withdrawn"
                                      : "approval_expired",
           question);
    if (outcome != NOTE_WITHDRAW)
        question->answer(question->fd, question->ticket, question->app, outcome);
    free(question->request);
    free(question);
}

static void on_patience(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    for (size_t i = 0; i < pending_count; i++) {
        if (&pending[i]->patience == watcher) {
            resolve(take(i), NOTE_UNANSWERED);
            return;
        }
    }
}

void approvals_ask(size_t app, const char *request, int fd, uint64_t ticket,
                   answer_function *answer)
{
    AUTO_FREE char *key = xformat("%s %s", apps[app].name, request);
    size_t waiting = 0;

    for (size_t i = 0; i < pending_count; i++)
        waiting += pending[i]->app == app;
    if (strings_has(&always, key) || waiting == PENDING_MAX) {
        answer(fd, ticket, app, strings_has(&always, key) ? NOTE_APPROVED : NOTE_UNANSWERED);
        return;
    }
    struct question *question = xalloc(sizeof(*question));
    *question = (struct question){ ++last_id, app, xstrdup(request), fd, ticket, answer, { 0 } };
    ev_timer_init(&question->patience, on_patience, ASK_PATIENCE, 0);
    ev_timer_start(timers, &question->patience);
    *APPEND(pending, pending_count) = question;
    record("approval_requested", question);
}

void approvals_withdraw(int fd, uint64_t ticket)
{
    for (size_t i = pending_count; i-- > 0;)
        if (pending[i]->fd == fd && (ticket == EVERY_TICKET || pending[i]->ticket == ticket))
            resolve(take(i), NOTE_WITHDRAW);
}

bool approvals_answer(uint64_t id, bool approved, bool remember)
{
    size_t index = 0;

    while (index < pending_count && pending[index]->id != id)
        index++;
    if (index == pending_count)
        return false;
    struct question *question = take(index);
    if (remember) {
        strings_adopt(&always, xformat("%s %s", apps[question->app].name, question->request));
        for (size_t i = pending_count; i-- > 0;)
            if (pending[i]->app == question->app && streq(pending[i]->request, question->request))
                resolve(take(i), NOTE_APPROVED);
    }
    resolve(question, approved ? NOTE_APPROVED : NOTE_REJECTED);
    return true;
}

size_t approvals_count(void)
{
    return pending_count;
}

void approvals_write(struct json *json)
{
    json_open_list(json, NULL);
    for (size_t i = 0; i < pending_count; i++) {
        json_open_map(json, NULL);
        json_number(json, "id", (int64_t)pending[i]->id);
        json_string(json, "app", apps[pending[i]->app].name);
        json_string(json, "request", pending[i]->request);
        json_number(json, "secondsLeft",
                    (int64_t)ev_timer_remaining(timers, &pending[i]->patience));
        json_close(json);
    }
    json_close(json);
}
