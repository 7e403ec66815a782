/* The one table of stages, which every kind of run goes through, a dry one too. */
#pragma once

#include "init/plan/secrets.h"
#include "init/supervisor/inspection.h"
#include "init/supervisor/listeners.h"
#include "init/supervisor/supervisor.h"

/* It lives as long as the process. */
struct run {
    struct plan draft; /* After planning, it is seen only as `runtime.plan`. */
    struct secrets secrets;
    struct runtime runtime;
    struct listeners listeners;
    struct supervisor supervisor;
    struct inspection inspection;
    int keeper;
    bool has_operator;

    /* The caller sets these before run_stages(). */
    const char *served_path;         /* for --serve-egress */
    struct boundary booted_boundary; /* for --exec */
    struct strings booted_env;
};

enum run_kind run_kind_of(const struct settings *settings); /* a boot, or --containment */
struct run *run_new(enum run_kind kind, const struct settings *settings);

/* Unless the run is dry. From here on a refusal ends what was started, and answers --json. */
void run_prepare(struct run *run);

/* Returns the exit code, or refuses. */
int run_stages(struct run *run);

/* Says what became of a command's output, and returns its exit code. */
int run_report(const struct run *run, const struct strings *denied);
