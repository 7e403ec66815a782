/* The file guard's log. Each thing is said once, and an app cannot make the log grow for ever. */
#pragma once

#include "policy/protection.h"

struct refusals {
    const char *app; /* borrowed */
    struct strings said;
};

/* `action` is a verb, such as "write". `rule` covers `path`, or lies below it. */
void refusals_log(struct refusals *refusals, const char *action, const char *path,
                  const struct path_rule *rule);

/* A program that spares_install() failed on. */
void refusals_log_program(struct refusals *refusals, const char *path, int error);
