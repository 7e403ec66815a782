/* The end of a run with `git` or `tools` protected: what the app may have left in its write grants
 * that the user's own programs could run later, and that no rule could have prevented. */
#pragma once

#include <time.h>

#include "policy/protection.h"

enum finding_kind {
    FOUND_REPOSITORY,
    FOUND_MOVED_REPOSITORY,
    FOUND_GIT_SCRIPT, /* an unfinished rebase, which may have commands to run */
    FOUND_TOOL_SETTING,
    FOUND_MODE, /* of a protected file */
    FOUND_SOCKET,
    FOUND_SHUT, /* a folder that cannot be examined */
    FOUND_TOO_MUCH,
};

struct finding {
    enum finding_kind kind;
    char *path;
};

/* Start from zero, with `since` set. */
struct review {
    struct timespec since;
    struct finding *findings;
    size_t count;
};

bool review_applies(const struct protection *protection);

/* The present, by the clock that stamps files. */
struct timespec review_now(void);

/* The same, but first lets that clock tick if a protected file has only just been written. */
struct timespec review_start(const struct protection *protection);

/* Whether a file of this name could be a finding. */
bool review_minds(const struct protection *protection, const char *name);

/* The first looks only at the protected paths, and is quick. The second walks all the rest. */
void review_protected(struct review *review, const struct protection *protection);
void review_projects(struct review *review, const struct protection *protection);

/* Warnings and audit events. */
void review_log(const struct review *review, const char *app);
void review_free(struct review *review);
