/* The one path that starts, watches and stops processes, for a boot and for single commands. */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "init/plan/plan.h"

#define EXIT_TIMED_OUT      124
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND      127

struct child {
    struct app *app;
    pid_t pid; /* 0 before it starts and after it ends */
    int exit_code;
    bool expired; /* by sandbox.ttl */
    struct guard guard;
    ev_timer ttl;
};

struct supervisor {
    struct plan *plan;
    struct ev_loop *loop;
    struct child *children; /* one for each app */
    int keeper;             /* a pipe that closes when the keeper dies, or -1 */
    bool stopping;
    bool timed_out;
    int exit_code;
};

extern struct supervisor supervisor;

/* Call first of all: from here on signals wait for the loop. */
void signals_block(void);
void signals_reset(void); /* in a child, before exec */

/* In set-up: exits as the signal would have, if TERM or INT is waiting. */
void supervisor_check_interrupt(void);

void supervisor_init(struct plan *plan);

/* Starts the apps and returns the exit code once every process has gone. */
int supervisor_run(void);

/* Ends at once whatever has been started, when set-up fails half way. */
void supervisor_abandon(void);

static inline int exit_code_of(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* spawn.c: every app, confined, or else a refusal. */
void spawn_apps(void);

/* descendants.c: as PID 1 that is every process; otherwise only our own descendants. */
void descendants_signal(int signal);
size_t descendants_signal_user(int signal, uid_t uid); /* Returns how many. */
void descendants_kill(void);                           /* and wait for them */

/* keeper.c: forks, and returns only in the child, which is to be the supervisor. The parent stays
 * as the process that the caller knows, so that a SIGKILL to it still ends the whole tree. */
void keeper_start(void);

/* terminal.c: job control for a booted app, which has a process group of its own. */
void terminal_find(void);
void terminal_claim(void); /* in the child */
void terminal_on_stop(pid_t app, int signal);
void terminal_release(void);
