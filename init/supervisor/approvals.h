/* Requests that wait for the operator, because of an `ask` rule or of --ask. Under --ask the
 * broker's questions outlast their clients: a retry joins its question, or passes if that was
 * approved. */
#pragma once

#include "init/ipc/channel.h"
#include "init/plan/plan.h"

#define EVERY_TICKET UINT64_MAX

struct question_counts {
    uint64_t asked, pending, approved, rejected, unanswered, withdrawn;
};

typedef void answer_function(int fd, uint64_t ticket, size_t app, enum note_kind answer);

void approvals_open(struct ev_loop *loop, const struct plan *plan);

/* Calls `answer` once, perhaps at once, unless the request is withdrawn first. */
void approvals_ask(size_t app, const char *request, int fd, uint64_t ticket,
                   answer_function *answer, bool from_broker);
void approvals_withdraw(int fd, uint64_t ticket);

/* A new grant answers questions. The broker tells which of those that it waits for; the ones with
 * no client are closed here, which permits nothing. */
void approvals_granted(int fd, uint64_t ticket);
void approvals_close_covered(size_t app, const char *capability);

/* Returns false if no such request is waiting. Otherwise writes a map, whose `grant` is there if
 * the operator is to grant that capability to `app`. */
bool approvals_answer(uint64_t id, bool approved, bool remember, struct json *json);

/* The requests that were approved for always. */
void approvals_write_always(struct json *json, const char *key, size_t app);

/* Takes back every approval of the request. Returns whether there was one. */
bool approvals_forget(size_t app, const char *request);

size_t approvals_count(void);
struct question_counts approvals_counts(size_t app);
void approvals_write(struct json *json);
