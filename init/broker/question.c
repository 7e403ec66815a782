#include "init/broker/question.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/broker/record.h"

#define ANSWER_PATIENCE (ASK_PATIENCE + 10) /* Init's own limit comes first. */

/* Init answers some questions at once, and cannot wait for room to do so. One question for each
 * turn of the loop, and only while init keeps up, leaves it that room. */
static void send_next(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct broker *broker = watcher->data;
    struct question *question = TAILQ_FIRST(&broker->questions);

    (void)events;
    while (question && (question->is_sent || question->answer != NOTE_ASK))
        question = TAILQ_NEXT(question, link);
    if (question)
        question->is_sent = record_note(question->app, NOTE_ASK, question->ticket, question->text);
    else
        ev_io_stop(loop, watcher);
}

void questions_init(struct broker *broker, int channel)
{
    TAILQ_INIT(&broker->questions);
    ev_io_init(&broker->channel, send_next, channel, EV_WRITE);
    broker->channel.data = broker;
}

void questions_take_answer(struct broker *broker, const struct note *note)
{
    struct question *question = TAILQ_FIRST(&broker->questions);

    while (question && question->ticket != note->ticket)
        question = TAILQ_NEXT(question, link);
    if (question) {
        question->answer = (enum note_kind)note->kind;
        stream_wake(question->client);
    }
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct question *question = watcher->data;

    (void)loop, (void)events;
    question->answer = NOTE_UNANSWERED;
    stream_wake(question->client);
}

struct question *question_ask(struct app *app, const struct rule *rule, const char *text,
                              struct stream *client)
{
    struct broker *broker = app->broker;
    struct question *question = xalloc(sizeof(*question));
    struct text denial = { 0 };

    rule_explain(&denial, rule);
    broker->questions_asked++;
    *question = (struct question){
        .answer = NOTE_ASK,
        .subject = rule->subject,
        .denial = text_take(&denial),
        .app = app,
        .client = client,
        /* No answer to an earlier broker fits. */
        .ticket = (uint64_t)getpid() << 32 | broker->questions_asked,
        .text = xstrdup(text),
        .deadline.data = question,
    };
    TAILQ_INSERT_TAIL(&broker->questions, question, link);
    ev_timer_init(&question->deadline, on_deadline, ANSWER_PATIENCE, 0);
    ev_timer_start(broker->loop, &question->deadline);
    ev_io_start(broker->loop, &broker->channel);
    return question;
}

void question_grant(struct question *question)
{
    if (question->answer != NOTE_ASK)
        return;
    if (question->is_sent)
        record_note(question->app, NOTE_GRANTED, question->ticket, "");
    question->answer = NOTE_APPROVED;
    stream_wake(question->client);
}

void question_free(struct question *question)
{
    if (!question)
        return;
    TAILQ_REMOVE(&question->app->broker->questions, question, link);
    ev_timer_stop(question->app->broker->loop, &question->deadline);
    if (question->is_sent && question->answer == NOTE_ASK)
        record_note(question->app, NOTE_WITHDRAW, question->ticket, "");
    free(question->denial);
    free(question->text);
    free(question);
}
