/* Loads the seccomp filters that were compiled from filter_rules.h. */
#pragma once

#include <stdbool.h>

enum filter {
    /* An app gets one of these three, */
    FILTER_OFFLINE,
    FILTER_GUARDED,
    FILTER_DIRECT,
    /* and any of these. */
    FILTER_TRUNCATE,
    FILTER_UNIX,
    FILTER_FORK,
    FILTER_MEMFD,
    FILTER_DEBUG,
    FILTER_LIMITS,
    FILTER_IPC,
    FILTER_LISTENER,
    FILTER_OPENAT2,
    /* Traps. */
    FILTER_TRAP_SOCKET,
    FILTER_TRAP_DIRECT,
    FILTER_TRAP_TMPFILE,
    FILTER_TRAP_SHM,
    FILTER_TRAP_UNIX,
    FILTER_TRAP_WRITES,
    FILTER_TRAP_READS,
    /* Allow lists. */
    FILTER_BUS,
    FILTER_BROKER,
    FILTER_RELAY,
    FILTER_FILE_GUARD,
    FILTER_COUNT,
};

#define FILTER_BIT(name) (1u << FILTER_##name)
#define FILTER_TRAPS                                                                               \
    (FILTER_BIT(TRAP_TMPFILE) | FILTER_BIT(TRAP_SHM) | FILTER_BIT(TRAP_UNIX) |                     \
     FILTER_BIT(TRAP_WRITES) | FILTER_BIT(TRAP_READS) | FILTER_BIT(TRAP_SOCKET) |                  \
     FILTER_BIT(TRAP_DIRECT))

/* A filter cannot tell one kind of descriptor from another, so stand-ins for UDP get these numbers,
 * modulo 1024, and only calls on these are trapped. */
#define WINDOW_FIRST 0x3e0
#define WINDOW_LAST  0x3ff

/* These can be loaded as traps too, and the listener then does the refusing. */
#define FILTER_REFUSALS                                                                            \
    (FILTER_BIT(DEBUG) | FILTER_BIT(LIMITS) | FILTER_BIT(IPC) | FILTER_BIT(UNIX))

/* Returns 0 or a negative errno. */
int filter_load(enum filter filter);

/* Loads two sets as one filter, which is quicker. Neither holds an allow list, and a call that the
 * first refuses is never trapped. With `traps`, returns the descriptor that gets those calls. */
int filter_load_set(unsigned refusing, unsigned traps);

bool filter_can_trap(void);
