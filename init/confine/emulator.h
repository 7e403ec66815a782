/* Answers the trapped calls that are trapped for a program's sake, not the boundary's: it makes the
 * file of tmpfile(), serves Unix sockets where Landlock cannot judge them, and notes what it has
 * had to refuse, so that a failure can name the grant. */
#pragma once

#include "init/confine/own_sockets.h"
#include "init/confine/traps.h"

enum refusal {
    REFUSED_DEBUG = 1,
    REFUSED_IPC = 2,
    REFUSED_SHARED_MEMORY = 4,
};

struct emulator {
    const struct boundary *boundary; /* NULL until it has started */
    unsigned traps;                  /* a set of filters */
    const struct traps *sharers;
    unsigned refusals;
    struct own_sockets sockets;
};

/* The filters that refuse what the policy has not granted. */
unsigned emulator_refusing_filters(const struct boundary *boundary);

/* The filters to load as traps, some of those among them. A run can do without: the refusing ones
 * are then loaded as they are. */
unsigned emulator_traps(const struct boundary *boundary);

/* Adds its handler. The caller has set `sockets.ruleset`. */
void emulator_start(struct emulator *emulator, struct traps *traps,
                    const struct boundary *boundary);

/* In a process that needs a listener. If an outer agent-init has one for tmpfile() alone, it closes
 * that. */
void emulator_ask_to_yield(void);
