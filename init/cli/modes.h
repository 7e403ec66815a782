/* The entry point of each mode. All return an exit code. */
#pragma once

#include "init/cli/options.h"

/* modes.c */
int mode_boot(const struct invocation *invocation);
int mode_containment(const struct invocation *invocation);
int mode_serve_egress(const struct invocation *invocation);

/* check.c */
int mode_check(const struct invocation *invocation);
int mode_compile(const struct invocation *invocation);

/* explain.c */
int mode_describe(const struct invocation *invocation);
int mode_why(const struct invocation *invocation);

/* operate.c */
int mode_status(const struct invocation *invocation);
int mode_pending(const struct invocation *invocation);
int mode_answer(const struct invocation *invocation);

/* topics.c */
int mode_publish(const struct invocation *invocation);
int mode_subscribe(const struct invocation *invocation);

/* help.c */
int mode_help(const struct invocation *invocation);
int mode_version(const struct invocation *invocation);

/* Each in the file of its name. */
int mode_doctor(const struct invocation *invocation);
int mode_exec(const struct invocation *invocation);
int mode_learn(const struct invocation *invocation);
int mode_rpc(const struct invocation *invocation);
