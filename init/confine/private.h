/* What an app gets a copy of its own of, where the system lets us have namespaces: places that the
 * user's other programs share, and that it could otherwise only be refused. */
#pragma once

#include <stddef.h>

#include "init/confine/landlock.h"

/* A folder of the app's, shown in the place of one of the user's. Both paths are real. */
struct cover {
    char *path, *source;
};

struct private_places {
    bool shared_memory; /* /dev/shm */
    bool terminals;     /* /dev/pts */
    bool ipc;           /* SysV objects and POSIX message queues */
    char *tmp_keeps; /* If set, /tmp is private too, and only this folder of the old one shows. */
    struct cover *covers;
    size_t cover_count;
};

bool private_places_any(const struct private_places *places);

/* In the child, inside its mount namespace and with its privileges. Adds a rule for each place to
 * each ruleset. Returns 0 or a negative errno. */
int private_places_mount(const struct private_places *places, const struct ruleset *rulesets,
                         size_t count);
