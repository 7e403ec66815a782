/* An answer, and the steps that build one. It owns its text, and borrows from the view's policy.
 * Zero is a valid start. Nothing here fails. */
#pragma once

#include "init/explain/view.h"

struct answer {
    enum effect effect;
    struct text reason, note, fix;
    const struct capability *grant; /* what decided, if either did */
    const struct rule *rule;
    char *missing;      /* the capability to add, or NULL */
    bool is_unenforced; /* The policy denies it, and nothing here holds that. */
};

void answer_free(struct answer *answer);

/* Appends "--allow CAPABILITY", quoted so that it can be pasted into a shell. */
void write_allow_flag(struct text *out, const char *capability);

/* answer_with() replaces the verdict so far, and its fix; notes add up. */
void answer_with(struct answer *answer, enum effect effect, const char *format, ...) PRINTF(3, 4);
void answer_note(struct answer *answer, const char *format, ...) PRINTF(2, 3);
void answer_granted(struct answer *answer, const struct capability *grant);
void answer_by_rule(struct answer *answer, const struct rule *rule);
void answer_declared(struct answer *answer, const struct sandbox_view *view, const char *request);
void answer_missing(struct answer *answer, const struct sandbox_view *view, const char *capability);

/* After a denial that rests on this guarantee: if it is not held, says so or takes it back. */
void answer_relying_on(struct answer *answer, const struct sandbox_view *view,
                       enum guarantee guarantee);

/* If the answer is a question that the operator has settled for always, makes it a yes. */
void answer_if_approved(struct answer *answer, const struct sandbox_view *view,
                        const char *question);
