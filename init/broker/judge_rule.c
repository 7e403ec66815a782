#include <stdlib.h>
#include <unistd.h>

#include "init/broker/judge.h"

static TAILQ_HEAD(, session) asking = TAILQ_HEAD_INITIALIZER(asking);

static void deny_by_rule(struct session *session, const struct rule *rule, const char *outcome)
{
    AUTO_TEXT struct text reason = { 0 };

    if (outcome)
        text_printf(&reason, "%s, so it is ", outcome);
    rule_explain(&reason, rule);
    (rule->subject == SUBJECT_HOST ? deny_host : deny_request)(session, reason.data);
}

/* Init answers some questions at once, and cannot wait for room to do so. One question for each
 * turn of the loop, and only while init keeps up, leaves it that room. */
static void put_next_question(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct session *session = TAILQ_FIRST(&asking);

    (void)events;
    while (session && session->question.is_put)
        session = TAILQ_NEXT(session, question.link);
    if (session)
        session->question.is_put = note_send(NOTE_ASK, session->caller->index,
                                             session->question.ticket, session->question.text);
    else
        ev_io_stop(loop, watcher);
}

static void ask(struct session *session, const struct rule *rule, const char *text)
{
    static ev_io channel;
    static uint32_t asked;

    session_enter(session, PHASE_ASKING);
    session->question = (struct question){
        .ticket = (uint64_t)getpid() << 32 | ++asked, /* No answer to an earlier broker fits. */
        .rule = rule,
        .text = xstrdup(text),
        .answer = NOTE_ASK,
    };
    TAILQ_INSERT_TAIL(&asking, session, question.link);
    if (!ev_is_active(&channel)) {
        ev_io_init(&channel, put_next_question, HELPER_CHANNEL, EV_WRITE);
        ev_io_start(broker.loop, &channel);
    }
}

bool passes_rule(struct session *session, struct verdict verdict)
{
    if (verdict.effect == EFFECT_ALLOW)
        return true;
    AUTO_FREE char *text = verdict.rule->subject == SUBJECT_HOST
                               ? capability_for_host(&session->host)
                               : describe_request(session);
    if (verdict.effect == EFFECT_DENY)
        deny_by_rule(session, verdict.rule, NULL);
    else if (!broker.can_ask)
        deny_by_rule(session, verdict.rule, "nobody can be asked here");
    else if (strlen(text) >= NOTE_TEXT_MAX)
        deny_by_rule(session, verdict.rule, "the request is too long to show to the operator");
    else
        ask(session, verdict.rule, text);
    return false;
}

void question_take_answer(const struct note *note)
{
    struct session *session = TAILQ_FIRST(&asking);

    while (session && session->question.ticket != note->ticket)
        session = TAILQ_NEXT(session, question.link);
    if (session) {
        session->question.answer = (enum note_kind)note->kind;
        ev_feed_event(broker.loop, &session->client.io, EV_CUSTOM);
    }
}

void question_close(struct session *session)
{
    struct question *question = &session->question;

    TAILQ_REMOVE(&asking, session, question.link);
    if (question->is_put && question->answer == NOTE_ASK)
        note_send(NOTE_WITHDRAW, session->caller->index, question->ticket, "");
    free(question->text);
}

void judge_answer(struct session *session)
{
    const struct rule *rule = session->question.rule;
    enum note_kind answer = session->question.answer;

    if (answer == NOTE_ASK)
        return;
    if (answer == NOTE_REJECTED)
        deny_by_rule(session, rule, "the operator rejected it");
    else if (answer != NOTE_APPROVED)
        deny_by_rule(session, rule, "nobody approved it in time, or too many questions wait");
    else if (rule->subject == SUBJECT_REQUEST)
        admit_request(session);
    else if (session->purpose == PURPOSE_REQUEST)
        judge_path(session);
    else
        open_tunnel(session);
}
