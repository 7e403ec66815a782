/* A question for the operator, which goes through init. */
#pragma once

#include "init/broker/state.h"
#include "init/broker/stream.h"

struct question {
    enum note_kind answer; /* NOTE_ASK until there is one */
    enum subject subject;
    char *denial; /* what the rule says if it is not approved */

    TAILQ_ENTRY(question) link;
    struct app *app;
    struct stream *client;
    uint64_t ticket;
    char *text;
    bool is_sent;
    ev_timer deadline;
};

void questions_init(struct broker *broker, int channel);
void questions_take_answer(struct broker *broker, const struct note *note);

/* `client` is woken when there is an answer. */
struct question *question_ask(struct app *app, const struct rule *rule, const char *text,
                              struct stream *client);
void question_grant(struct question *question); /* Approves it, and tells init. */
void question_free(struct question *question);  /* Withdraws it if it is open. NULL is fine. */
