#include "init/supervisor/approvals.h"

#include <stdlib.h>

#include "init/log/audit.h"
#include "init/supervisor/watchers.h"
#include "policy/kinds.h"

/* For each app, so that one cannot crowd out another's questions. */
#define PENDING_MAX 32

/* How long a question waits without its client, and then an approval for the retry. */
#define RETRY_PATIENCE 600.0

#define HOST_PREFIX "network:host:"

struct question {
    uint64_t id;
    size_t app;
    char *request;
    int fd; /* -1 once its client has gone */
    uint64_t ticket;
    answer_function *answer;
    bool outlasts_client;
    bool is_approved; /* and waits only for the retry */
    ev_timer patience;
};

static struct ev_loop *timers;
static const struct app *apps;
static struct question **questions;
static size_t question_count;
static struct strings *always;                        /* for each app */
static uint64_t tally[APPS_MAX][NOTE_UNANSWERED + 1]; /* of what is recorded */
static uint64_t last_id;

void approvals_open(struct ev_loop *loop, const struct plan *plan)
{
    timers = loop;
    apps = plan->apps;
    always = xalloc(plan->app_count * sizeof(*always));
}

static void record(const struct question *question, enum note_kind outcome)
{
    static const struct {
        const char *event, *word;
    } names[] = {
        [NOTE_ASK] = { "approval_requested", "for " },
        [NOTE_WITHDRAW] = { "approval_withdrawn", "withdrawn: " },
        [NOTE_APPROVED] = { "approval_granted", "approved: " },
        [NOTE_REJECTED] = { "approval_rejected", "rejected: " },
        [NOTE_UNANSWERED] = { "approval_expired", "unanswered: " },
    };
    const char *app = apps[question->app].name;
    struct event event;
    struct json *json = audit_begin(&event, names[outcome].event, app);

    json_number(json, "id", (int64_t)question->id);
    json_string(json, "request", question->request);
    audit_end(&event);
    tally[question->app][outcome]++;
    watchers_tell(outcome == NOTE_ASK ? WATCH_ASKED : WATCH_ANSWERED, app, question->id, "%s%s",
                  names[outcome].word, question->request);
}

static void wait_for(struct question *question, double seconds)
{
    question->patience.repeat = seconds;
    ev_timer_again(timers, &question->patience);
}

static void discard(struct question *question)
{
    size_t i = 0;

    while (questions[i] != question)
        i++;
    question_count--;
    memmove(&questions[i], &questions[i + 1], (question_count - i) * sizeof(struct question *));
    ev_timer_stop(timers, &question->patience);
    free(question->request);
    free(question);
}

/* NOTE_WITHDRAW is no answer. */
static void answer_client(struct question *question, enum note_kind outcome)
{
    if (question->fd >= 0 && outcome != NOTE_WITHDRAW)
        question->answer(question->fd, question->ticket, question->app, outcome);
    question->fd = -1;
}

static void resolve(struct question *question, enum note_kind outcome)
{
    if (!question->is_approved)
        record(question, outcome);
    answer_client(question, outcome);
    discard(question);
}

static bool is_about(const struct question *question, size_t app, const char *request)
{
    return question->app == app && streq(question->request, request);
}

static struct question *find_without_client(size_t app, const char *request)
{
    for (size_t i = 0; i < question_count; i++)
        if (questions[i]->fd < 0 && is_about(questions[i], app, request))
            return questions[i];
    return NULL;
}

/* Of several that are alike, one is enough to keep. */
static void lose_client(struct question *question, enum note_kind outcome)
{
    if (!question->outlasts_client || find_without_client(question->app, question->request)) {
        resolve(question, outcome);
        return;
    }
    answer_client(question, outcome);
    wait_for(question, RETRY_PATIENCE);
}

static void on_patience(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    lose_client(watcher->data, NOTE_UNANSWERED);
}

/* If the app has too many, its oldest with no client makes way. */
static bool make_room(size_t app)
{
    struct question *oldest = NULL;
    size_t count = 0;

    for (size_t i = question_count; i-- > 0;) {
        count += questions[i]->app == app;
        if (questions[i]->app == app && questions[i]->fd < 0)
            oldest = questions[i];
    }
    if (count == PENDING_MAX && oldest)
        resolve(oldest, NOTE_WITHDRAW);
    return count < PENDING_MAX || oldest;
}

static struct question *question_new(size_t app, const char *request, bool from_broker)
{
    struct question *question = xalloc(sizeof(*question));

    *question = (struct question){
        .id = ++last_id,
        .app = app,
        .request = xstrdup(request),
        .outlasts_client = from_broker && apps[app].boundary.policy->asks,
        .patience.data = question,
    };
    ev_init(&question->patience, on_patience);
    *APPEND(questions, question_count) = question;
    record(question, NOTE_ASK);
    return question;
}

void approvals_ask(size_t app, const char *request, int fd, uint64_t ticket,
                   answer_function *answer, bool from_broker)
{
    struct question *question = find_without_client(app, request);
    bool is_approved = strings_has(&always[app], request);

    if (is_approved || (!question && !make_room(app))) {
        answer(fd, ticket, app, is_approved ? NOTE_APPROVED : NOTE_UNANSWERED);
        return;
    }
    if (!question)
        question = question_new(app, request, from_broker);
    question->fd = fd;
    question->ticket = ticket;
    question->answer = answer;
    if (question->is_approved)
        resolve(question, NOTE_APPROVED);
    else
        wait_for(question, ASK_PATIENCE);
}

void approvals_withdraw(int fd, uint64_t ticket)
{
    for (size_t i = question_count; i-- > 0;)
        if (questions[i]->fd == fd && (ticket == EVERY_TICKET || questions[i]->ticket == ticket))
            lose_client(questions[i], NOTE_WITHDRAW);
}

void approvals_granted(int fd, uint64_t ticket)
{
    for (size_t i = question_count; i-- > 0;)
        if (questions[i]->fd == fd && questions[i]->ticket == ticket)
            resolve(questions[i], NOTE_APPROVED);
}

/* A request that names no port may have been for either of the usual two. */
static bool covers(const struct host_pattern *granted, const char *request)
{
    static const uint16_t usual_ports[] = { 80, 443 };
    bool is_covered = starts_with(request, HOST_PREFIX);

    for (size_t i = 0; is_covered && i < COUNT_OF(usual_ports); i++) {
        const char *scope = request + strlen(HOST_PREFIX);
        struct host host;

        is_covered = !host_parse(&host, scope, strlen(scope), usual_ports[i]) &&
                     host_pattern_grants(granted, &host);
    }
    return is_covered;
}

void approvals_close_covered(size_t app, const char *capability)
{
    CLEANUP(capability_free) struct capability parsed = { 0 };
    const struct right *right =
        capability_parse(&parsed, capability) ? capability_right(&parsed, MECHANISM_HOST) : NULL;

    for (size_t i = question_count; right && i-- > 0;)
        if (questions[i]->fd < 0 && questions[i]->app == app && !questions[i]->is_approved &&
            covers(&right->host, questions[i]->request))
            resolve(questions[i], NOTE_APPROVED);
}

static void approve_for_always(size_t app, const char *text, struct json *json)
{
    strings_add(&always[app], text);
    const char *request = always[app].items[always[app].count - 1];

    for (size_t i = question_count; i-- > 0;)
        if (is_about(questions[i], app, request))
            resolve(questions[i], NOTE_APPROVED);
    if (apps[app].boundary.policy->asks && starts_with(request, HOST_PREFIX)) {
        json_string(json, "app", apps[app].name);
        json_string(json, "grant", request);
    }
}

bool approvals_answer(uint64_t id, bool approved, bool remember, struct json *json)
{
    struct question *question = NULL;

    for (size_t i = 0; i < question_count; i++)
        if (questions[i]->id == id && !questions[i]->is_approved)
            question = questions[i];
    if (!question)
        return false;
    json_open_map(json, NULL);
    if (remember) {
        approve_for_always(question->app, question->request, json);
    } else if (approved && question->fd < 0) {
        record(question, NOTE_APPROVED);
        question->is_approved = true;
        wait_for(question, RETRY_PATIENCE);
    } else {
        resolve(question, approved ? NOTE_APPROVED : NOTE_REJECTED);
    }
    json_close(json);
    return true;
}

void approvals_write_always(struct json *json, const char *key, size_t app)
{
    json_exact_strings(json, key, &always[app]);
}

bool approvals_forget(size_t app, const char *request)
{
    size_t before = always[app].count + question_count;

    for (size_t i = always[app].count; i-- > 0;)
        if (streq(always[app].items[i], request))
            strings_remove(&always[app], i);
    for (size_t i = question_count; i-- > 0;)
        if (questions[i]->is_approved && is_about(questions[i], app, request))
            discard(questions[i]);
    return always[app].count + question_count < before;
}

size_t approvals_count(void)
{
    size_t count = 0;

    for (size_t i = 0; i < question_count; i++)
        count += !questions[i]->is_approved;
    return count;
}

struct question_counts approvals_counts(size_t app)
{
    struct question_counts counts = {
        .asked = tally[app][NOTE_ASK],
        .approved = tally[app][NOTE_APPROVED],
        .rejected = tally[app][NOTE_REJECTED],
        .unanswered = tally[app][NOTE_UNANSWERED],
        .withdrawn = tally[app][NOTE_WITHDRAW],
    };

    for (size_t i = 0; i < question_count; i++)
        counts.pending += questions[i]->app == app && !questions[i]->is_approved;
    return counts;
}

void approvals_write(struct json *json)
{
    json_open_list(json, NULL);
    for (size_t i = 0; i < question_count; i++) {
        if (questions[i]->is_approved)
            continue;
        json_open_map(json, NULL);
        json_number(json, "id", (int64_t)questions[i]->id);
        json_string(json, "app", apps[questions[i]->app].name);
        json_string(json, "request", questions[i]->request);
        json_number(json, "secondsLeft",
                    (int64_t)ev_timer_remaining(timers, &questions[i]->patience));
        json_close(json);
    }
    json_close(json);
}
