/* A git credential helper that answers with the stand-in for the host, so that no URL holds one. */
#pragma once

#include "policy/sandbox.h"

/* It is git's own way to pass `-c` on. Unlike GIT_CONFIG_COUNT and its pairs, it is one variable,
 * and so survives a tool that removes those with KEY in their names. */
#define GIT_HELPER_VARIABLE "GIT_CONFIG_PARAMETERS"

/* That variable's value, with the helper after the settings of `inherited`, which may be NULL.
 * Returns NULL if no credential could be a password. The caller frees it. */
char *git_helper_settings(const struct sandbox *sandbox, const char *inherited);
