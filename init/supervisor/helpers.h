/* Init's side of the bus, the broker and the relay: their configuration, and the broker's notes. */
#pragma once

#include "init/ipc/channel.h"
#include "init/plan/secrets.h"
#include "init/supervisor/listeners.h"

/* Starts those that have a listener, and wipes the plan's secrets. Refuses on failure. With
 * `has_operator`, there is someone to answer questions. */
void helpers_start(struct ev_loop *loop, const struct runtime *runtime,
                   const struct listeners *listeners, bool has_operator);

/* Gives the broker, and each later one, the apps' policies as they now are, and the new values of
 * `reload` unless that is NULL. Returns 0, or a negative errno if nothing has changed. */
int helpers_update_broker(const struct runtime *runtime, struct reload *reload);

void helpers_read_notes(void); /* all that are waiting */
void helpers_count(struct counters *out);

/* While learning: the capabilities that the broker has seen used. */
const struct strings *helpers_used(void);
