/* The services file: other daemons to start before the apps. */
#pragma once

#include "policy/util/diag.h"

enum readiness {
    READY_SOCKET,
    READY_FILE,
    READY_MOUNT,
    READY_AT_ONCE,
};

enum restart {
    RESTART_ALWAYS,
    RESTART_ON_FAILURE,
    RESTART_NEVER,
};

struct daemon {
    char *name;
    struct strings command;
    char *user;            /* a name, UID or UID:GID; NULL for init's own */
    char *when;            /* a glob on the apps' capabilities; NULL for always */
    struct strings unless; /* Any of these NAME=value in the environment turns it off. */
    struct strings env;    /* the secret-looking variables that it may see */
    enum readiness readiness;
    char *ready_path;
    double ready_timeout;
    enum restart restart;
};

struct daemons {
    struct daemon *items;
    size_t count;
};

void daemons_parse(const struct text *source, struct daemons *out, struct diags *diags);
void daemons_free(struct daemons *daemons);
