/* Keeps processes running: our helpers, and the daemons of the services file. */
#pragma once

#include "policy/daemons.h"
#include <ev.h>
#include <sys/types.h>

/* Its owner fills in the first part, and keeps it for as long as the process lives. */
struct service {
    const char *name;
    bool is_helper; /* A daemon may have the same name as one. */
    enum restart restart;
    void (*become)(const struct service *service); /* in the child; returns only on failure */
    void (*exited)(const struct service *service); /* may be NULL */
    int finish_signal;                             /* sent once the apps have gone; or 0 */
    int *listeners;                                /* the first client of which launches it */
    size_t listener_count;

    pid_t pid; /* 0 while it is down */
    unsigned restarts;
    int exit_code;
    bool finished; /* It has exited and is not to be restarted. */
    ev_tstamp started, delay;
    ev_timer retry;
};

void services_open(struct ev_loop *loop);
void services_add(struct service *service);
void services_launch(struct service *service);

/* Those that were added and never launched: now, or on their first client and after 10 ms at the
 * latest. The app then starts sooner, and a brief command that calls none never pays for them. */
void services_launch_all(void);
void services_launch_soon(void);

void services_on_exit(pid_t pid, int status);
void services_stop_restarting(void);
void services_finish(void);
struct service *const *services_list(size_t *count);
