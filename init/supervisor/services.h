/* Keeping the bus, the broker, the relay and the daemons of the services file running. Init binds
 * every listener and keeps it, so nobody waits for a service and a restarted one takes over. */
#pragma once

#include "init/ipc/channel.h"
#include "init/plan/plan.h"

struct kept {
    const char *name;
    pid_t pid; /* 0 while it is down */
    unsigned restarts;
    int exit_code;
    bool finished; /* It has exited and is not to be restarted. */

    enum restart restart;
    void (*become)(const struct kept *kept); /* in the child; returns only on failure */
    const struct daemon *daemon;             /* NULL for our own services */
    int config, channel, far_channel;
    int *listeners;
    size_t listener_count;

    ev_tstamp started, delay;
    ev_timer retry;
    ev_io notes;
};

/* services.c */
struct kept *services_add(const char *name, enum restart restart,
                          void (*become)(const struct kept *));
void services_launch(struct kept *kept);

/* Those that were added and never launched: now, or on their first client and after 10 ms at the
 * latest. The app then starts sooner, and a brief command that calls none never pays for them. */
void services_launch_all(void);
void services_launch_soon(void);

void services_watch_channel(struct kept *kept);
void services_on_exit(pid_t pid, int status);
void services_finish(void);
struct kept *const *services_list(size_t *count);

void services_read_notes(void);

/* While learning: the capabilities that the broker has seen used. */
const struct strings *services_used(void);

/* own_services.c. Listening comes first, since it settles the ports that the plan names. */
void own_services_listen(struct plan *plan, const char *serve_socket);
void own_services_start(struct plan *plan);
void own_services_unlink(void);
void own_services_count(struct counters *out);

/* daemons.c: starts each in turn, and waits until it is ready. */
void daemons_start(const struct plan *plan);
