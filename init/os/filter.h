/* Loads the seccomp filters that were compiled from filter_rules.h. */
#pragma once

enum filter {
    /* An app gets one of these three, */
    FILTER_OFFLINE,
    FILTER_GUARDED,
    FILTER_DIRECT,
    /* and any of these. */
    FILTER_TRAP,
    FILTER_TRUNCATE,
    FILTER_UNIX,
    FILTER_FORK,
    FILTER_MEMFD,
    /* Allow lists. */
    FILTER_BUS,
    FILTER_BROKER,
    FILTER_RELAY,
    FILTER_COUNT,
};

/* Returns a negative errno, or else 0; for FILTER_TRAP, the descriptor that gets the calls. */
int filter_load(enum filter filter);
