/* --status, --metrics, and the modes that answer questions or change a running sandbox. */
#pragma once

#include "init/cli/client.h"
#include "init/cli/options.h"

int mode_status(const struct invocation *invocation);
int mode_metrics(const struct invocation *invocation);
int mode_pending(const struct invocation *invocation);
int mode_answer(const struct invocation *invocation);
int mode_grant(const struct invocation *invocation); /* and --revoke */
int mode_reload(const struct invocation *invocation);

/* Answers a question. Under --ask, approving a host for always grants it. */
void operate_answer(const struct query *query);
