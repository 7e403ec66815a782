/* What holds each of the policy's `resources` here. Enforcement and --describe both read this. */
#pragma once

#include <sys/types.h>

#include "policy/util/codec.h"

/* The numbers are part of the format in boundary_json.c. */
enum holder {
    HELD_BY_NOTHING,
    HELD_BY_CGROUP,
    HELD_BY_WATCHDOG,
    HELD_BY_UID_COUNT, /* RLIMIT_NPROC */
    HOLDER_COUNT,
};

struct limits {
    enum holder cpu, memory, pids;
    char *cgroup;            /* its folder, or NULL */
    int64_t pids_max;        /* In a cgroup there is one even if none is declared. */
    uint64_t command_memory; /* --memory, which the watchdog holds; or 0 */
    bool is_ranked;          /* for the kernel's choice of whom to kill */
};

/* Puts a child that has yet to start anything into the cgroup, and ranks it: a command is killed
 * before an app, and an app before us. Returns 0 or a negative errno. */
int limits_impose(const struct limits *limits, pid_t child, bool is_command);

coder limits_coder;
