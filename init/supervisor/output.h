/* A command's stdout and stderr under --max-output, --spill and --json. Without those the command
 * writes straight to ours and these functions do nothing. */
#pragma once

#include <ev.h>

#include "init/plan/plan.h"

void output_open(struct ev_loop *loop, const struct settings *settings, const struct trust *trust);
void output_redirect(int stdio[3]);

/* Once the apps have started: lets go of the streams that only they are to hold. */
void output_hand_over(const struct plan *plan);

/* Once no writer is left: takes in the rest. Returns whether some still waits for our reader. */
bool output_drain(void);

struct outcome {
    int exit_code;
    bool timed_out;
    const char *containment;
    const char *error;            /* why the command did not run, or NULL */
    const struct strings *denied; /* may be NULL */
    struct strings hints;
};

/* The closing note, or with --json the result. */
void output_report(const struct settings *settings, const struct outcome *outcome);
