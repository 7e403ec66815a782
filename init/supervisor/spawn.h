/* Forking an app, confining it, and learning whether its exec worked. */
#pragma once

#include "init/confine/emulator.h"
#include "init/plan/runtime.h"
#include "init/supervisor/file_guard.h"

struct child {
    const struct instance *instance;
    pid_t pid; /* 0 before it starts and after it ends */
    int exit_code;
    bool expired; /* by sandbox.ttl */
    struct traps traps;
    struct emulator emulator;
    struct file_guard file_guard;
    ev_timer ttl;
};

/* Starts every app, confined, or else refuses. `children` has one entry for each. */
void spawn_apps(struct ev_loop *loop, const struct runtime *runtime, struct child *children);
