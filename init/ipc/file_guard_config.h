/* What a file guard is told, and what it tells init. Its exit status is one of the two here, unless
 * it failed. */
#pragma once

#include "init/ipc/helper_config.h"
#include "policy/protection.h"

#define FILE_GUARD_NAME "file-guard" /* It lives as long as one app, and is that app's parent. */

#define FILE_GUARD_FOUND_NOTHING 0 /* The review of the run can be left out. */
#define FILE_GUARD_CANNOT_TELL   1

struct file_guard_config {
    struct helper_config common; /* with the app's identity, and no apps */
    char *app;
    char *scratch; /* or NULL */
    struct protection protection;
    int ruleset; /* the app's, which the guard completes */
    uint32_t handled_rights;
    int link;  /* to the app's process: we send a byte once that is done, and get the listener */
    int calls; /* a pipe of struct seccomp_notif from init; or -1, and the guard receives them */
    pid_t app_pid;
};

coder file_guard_config_coder;

/* Whether a trapped call of this number is the guard's, and one that the kernel may be left to
 * judge. A socket() must never be. */
bool file_guard_takes(int number);

/* The only message on the channel: the app has stopped or ended. */
struct file_guard_note {
    int32_t status;   /* as from waitpid() */
    uint32_t is_last; /* No process is left, so the guard is about to end too. */
};
