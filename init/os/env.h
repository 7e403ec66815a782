/* An environment, as a list of NAME=value strings. */
#pragma once

#include "policy/util/lists.h"

void env_inherit(struct strings *env);

/* NULL if the variable is unset or empty, which Berth treats alike. */
const char *env_get(const struct strings *env, const char *name);

void env_put(struct strings *env, const char *entry);
void env_put_all(struct strings *env, const struct strings *entries); /* as env_put() of each */
void env_set(struct strings *env, const char *name, const char *format, ...) PRINTF(3, 4);
void env_unset(struct strings *env, const char *name);

/* Zeroes each value that holds `secret` where the kernel put it: /proc/PID/environ reads there. */
void env_wipe_original(const char *secret);

/* Whether our own variable says so: 1 or true, 0 or false. */
bool env_switch_is(const char *name, bool on);
