/* Requests that an `ask` rule holds until the operator answers. */
#pragma once

#include "init/ipc/channel.h"
#include "init/plan/plan.h"

#define EVERY_TICKET UINT64_MAX

typedef void answer_function(int fd, uint64_t ticket, size_t app, enum note_kind answer);

void approvals_open(struct ev_loop *loop, const struct plan *plan);

/* Calls `answer` once, perhaps at once, unless the request is withdrawn first. */
void approvals_ask(size_t app, const char *request, int fd, uint64_t ticket,
                   answer_function *answer);
void approvals_withdraw(int fd, uint64_t ticket);

/* Returns false if no such request is waiting. */
bool approvals_answer(uint64_t id, bool approved, bool remember);

size_t approvals_count(void);
void approvals_write(struct json *json);
