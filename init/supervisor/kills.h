/* Says why a process was killed for its memory: in the log, as an event, and in a command's --json.
 */
#pragma once

#include <ev.h>

#include "init/plan/runtime.h"

enum kill_reason {
    KILLED_FOR_APP_LIMIT,
    KILLED_FOR_COMMAND_LIMIT,
    KILLED_FOR_CONTAINER,
    KILL_REASON_COUNT,
};

struct kill {
    enum kill_reason reason;
    pid_t pid;      /* 0 if the kernel did it, which does not say to whom */
    char *name;     /* or NULL, likewise */
    uint64_t limit; /* 0 for the container */
    uint64_t used;  /* by all that the limit covers; 0 if it is not known */
};

/* Zero is an empty list. It keeps the first few. */
struct kills {
    struct kill *items;
    size_t count;
};

void kills_add(struct kills *list, const struct kill *kill); /* a copy */
coder kills_coder;

/* Before the apps start. In a boot, the kills in an app's cgroup are reported as they happen. */
void kills_open(struct ev_loop *loop, const struct runtime *runtime);

/* `app` is NULL if it is not known. */
void kills_report(const char *app, const struct kill *kill);

uint64_t kills_count(size_t app); /* of those reported */

/* Something has failed: reports what the kernel has killed since the last look. */
void kills_look(void);

/* The key "killed" of a command's result, if anything was. */
void kills_write(struct json *json);
