/* Telling secrets from settings, in variables and in the files where tools keep both. These are
 * guesses from names and shapes, and they lean towards calling a thing secret. */
#pragma once

#include "policy/util/lists.h"

bool name_looks_secret(const char *name);

/* Adds to `out` the NAME=value entries of `env` that hold no secret, and those that `kept` names.
 * Git's numbered settings are judged in pairs and numbered afresh, so that they stay valid. */
void redact_environment(struct strings *out, const struct strings *env, const struct strings *kept);

/* Appends the lines of a key=value file that are known to hold no secret: switches, numbers,
 * references to a variable of `env`, and the keys that match one of `harmless`, which are globs
 * separated by spaces. An address loses its user, its query and any part that could be a token. */
void redact_settings(struct text *out, const char *source, const char *harmless,
                     const struct strings *env);
