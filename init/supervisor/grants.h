/* What the operator has changed in the apps' policies since the start. The changes live in init, so
 * they outlast a broker and not the container. */
#pragma once

#include <ev.h>

#include "init/plan/runtime.h"

void grants_open(struct ev_loop *loop, const struct runtime *runtime);

/* Each returns true once the broker has been told, or else appends why nothing has changed.
 * `seconds` is 0 for a grant with no end. */
bool grants_add(size_t app, const char *capability, double seconds, struct text *refusal);
bool grants_revoke(size_t app, const char *capability, struct text *refusal);

/* A list of how each policy differs from the one that was booted. */
void grants_write(struct json *json, const char *key);
