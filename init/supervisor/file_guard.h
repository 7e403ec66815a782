/* Init's side of an app's file guard (init/helpers/file_guard.h). The guard stands between init and
 * the app, so init hears from it how the app ended. */
#pragma once

#include "init/confine/confine.h"
#include "init/confine/traps.h"

/* Zero is an app that has none. */
struct file_guard {
    pid_t pid; /* 0 once it has ended */
    ev_io notes;
    int calls;          /* the pipe on which calls are passed to it, or -1 */
    bool found_nothing; /* that the review of the run would */
    bool missed_a_call;
    bool has_last_status;
    int last_status;
};

/* Like fork(), for an app whose boundary needs a guard: returns twice, 0 in the app's process and
 * its pid in ours. That process is to go on with confine(). Refuses on failure. */
pid_t file_guard_fork(struct file_guard *guard, struct confinement *confinement,
                      const char *scratch, bool quiet);

/* For a listener that init receives from. Add it last; the context is the guard. */
trap_handler file_guard_pass;

/* Returns whether there is a wait status of the app to act on. Its last is held back until the
 * guard has ended too, since until then there would seem to be a process to stop. */
bool file_guard_read(struct file_guard *guard, struct ev_loop *loop, int *status);
void file_guard_on_exit(struct file_guard *guard, int status);

/* For --doctor, in a child that it can spare: a guarded_runner (init/explain/probes.h). */
int file_guard_try(const struct boundary *boundary, bool (*act)(void));
