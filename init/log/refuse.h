/* How set-up ends when it cannot go on: the cause, the fix, an audit event, and exit 125. */
#pragma once

#include <stdnoreturn.h>

#include "policy/util/diag.h"

/* Names the app in later refusals. The string is borrowed. */
void refuse_for(const char *app);

/* `handler` runs just before the exit, to undo what was started and to answer --json. It also
 * runs when memory runs out. A forked child passes NULL. */
void refuse_then(void (*handler)(const char *reason, int status));

/* `fix` may be NULL. */
noreturn void refuse(const char *fix, const char *format, ...) PRINTF(2, 3);
noreturn void refuse_with(int status, const char *fix, const char *format, ...) PRINTF(3, 4);

/* Prints `diags`, and refuses if there is an error among them. */
void refuse_on_errors(const struct diags *diags);

/* Returns `result` unless it is negative; then refuses with errno: "cannot <what>". */
int must(int result, const char *what);
int must_succeed(int result, const char *what); /* for a result that is a negative errno */

/* When the kernel will not watch a descriptor, libev stops the watcher and calls it one last time.
 * This refuses then, for a watcher without which its process would wait for ever. */
void must_watch(int events, const char *what);
void refuse_for_loop(const char *call); /* for loop_new() */
