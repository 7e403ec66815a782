/* Init's side of the bus, the broker and the relay: their configuration, and the broker's notes. */
#pragma once

#include "init/ipc/channel.h"
#include "init/supervisor/listeners.h"

/* Starts those that have a listener, and wipes the plan's secrets. Refuses on failure. With
 * `has_operator`, there is someone to answer questions. */
void helpers_start(struct ev_loop *loop, const struct runtime *runtime,
                   const struct listeners *listeners, bool has_operator);

void helpers_read_notes(void); /* all that are waiting */
void helpers_count(struct counters *out);

/* While learning: the capabilities that the broker has seen used. */
const struct strings *helpers_used(void);
