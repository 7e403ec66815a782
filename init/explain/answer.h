/* Whether a boundary allows one request, what decides that, and what would change it. */
#pragma once

#include "init/confine/guarantees.h"

struct sandbox_view {
    struct boundary boundary;
    bool is_live;     /* Set-up is done, so what is missing from the disk stays missing. */
    bool runs_anyway; /* although a limit is not held here */
};

struct answer {
    enum effect effect;
    struct text reason, note, fix;
    const struct capability *grant; /* what decided, if either did */
    const struct rule *rule;
    char *missing;      /* the capability to add, or NULL */
    bool is_unenforced; /* The policy denies it, and nothing here holds that. */
};

/* `request` is a capability, or "exec:", or a rule's subject, a colon and what it would match.
 * Returns NULL, or how the request is malformed. Free the answer either way. */
const char *answer_request(struct answer *out, const struct sandbox_view *view,
                           const char *request);
void answer_free(struct answer *answer);

/* The guarantee on which this boundary's limits on the network rest. */
enum guarantee network_guarantee(const struct boundary *boundary);

/* Whether set-up has given this boundary a way to the app's exports. */
bool view_may_call(const struct sandbox_view *view, const char *app);

/* Appends "--allow CAPABILITY", quoted so that it can be pasted into a shell. */
void write_allow_flag(struct text *out, const char *capability);

/* For answer_paths.c and answer_network.c, which know one kind of request each. answer_with()
 * replaces the verdict so far, and its fix; notes add up. */
void answer_with(struct answer *answer, enum effect effect, const char *format, ...) PRINTF(3, 4);
void answer_note(struct answer *answer, const char *format, ...) PRINTF(2, 3);
void answer_granted(struct answer *answer, const struct capability *grant);
void answer_by_rule(struct answer *answer, const struct rule *rule);
void answer_declared(struct answer *answer, const struct sandbox_view *view, const char *request);
void answer_missing(struct answer *answer, const struct sandbox_view *view, const char *capability);

/* After a denial that rests on this guarantee: if it is not held, says so or takes it back. */
void answer_relying_on(struct answer *answer, const struct sandbox_view *view,
                       enum guarantee guarantee);

void answer_path(struct answer *answer, const struct sandbox_view *view, const char *path,
                 enum access access);
void answer_program(struct answer *answer, const struct sandbox_view *view, const char *name);
const char *answer_host(struct answer *answer, const struct sandbox_view *view, const char *scope);
void answer_github(struct answer *answer, const struct sandbox_view *view, const char *request);
const char *answer_http(struct answer *answer, const struct sandbox_view *view,
                        const char *request);
const char *answer_network(struct answer *answer, const struct sandbox_view *view,
                           const struct capability *request);
