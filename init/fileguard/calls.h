/* Answers an app's trapped file calls. A call that Landlock would refuse only because its path is
 * in the spine is made here, on our own copy of the path. Every other call goes on to the kernel,
 * so whatever the app changes after we have looked, it meets Landlock. */
#pragma once

#include <linux/seccomp.h>

#include "init/fileguard/refusals.h"
#include "init/fileguard/spares.h"

struct file_calls {
    int listener;
    struct spine spine;
    struct spares spares;
    struct refusals refusals;
    const char *scratch;   /* the app's own temporary folder, or NULL; borrowed */
    bool has_marked;       /* some process, with caller_mark() */
    bool may_have_planted; /* something that the review at the end of the run would find */
};

/* May start a child, to wait for the other end of a FIFO. */
void file_calls_answer(struct file_calls *calls, const struct seccomp_notif *notice);
