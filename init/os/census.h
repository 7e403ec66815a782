/* The processes below one, and the memory that each holds, as /proc tells it. The cost grows with
 * that tree, not with the machine. Processes that come or go meanwhile may be missed. */
#pragma once

#include <sys/types.h>

#include "policy/util/base.h"

#define PROCESS_NAME_SIZE 16

struct member {
    pid_t pid;
    pid_t root;   /* what the walk began at */
    pid_t reader; /* the thread that shows its memory: the first may have exited */
    uid_t uid;
    int filters;    /* of seccomp; -1 before Linux 5.9 */
    uint64_t bytes; /* anonymous, shared and swapped; not files, which the kernel can drop */
    char name[PROCESS_NAME_SIZE];

    /* For the walk. */
    pid_t forker; /* the parent's thread */
    uint64_t span, parent_span, file_bytes;
    bool is_blocked; /* and cannot be woken */
    unsigned threads;
};

/* Zero is an empty one. The caller frees `members`. */
struct census {
    struct member *members;
    size_t count;
};

bool proc_is_own(void);        /* One of another pid namespace would name the wrong processes. */
bool census_is_possible(void); /* It is, and it lists children. */

/* Returns false if there is no such process. */
bool census_read(struct member *out, pid_t pid);

/* Adds all that descends from `root`, but not a child that `is_exempt`, or what is below that. */
void census_take(struct census *census, pid_t root, bool (*is_exempt)(pid_t));

/* Replaces `bytes` with the process's share, in which a page that several map is split among them.
 * It is slow, and leaves `bytes` alone unless we may look as that process's user and group. */
void census_apportion(struct member *member);

/* Kills it, unless its pid has come to mean another process. Returns whether it did. */
bool census_kill(const struct member *member);
