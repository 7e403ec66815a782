/* Finding programs, and what they need in order to start. */
#pragma once

#include "init/confine/boundary.h"

/* As execvp() would find it for this app. `search_path` may be NULL. The caller frees the result,
 * which is NULL if there is no such file. */
char *program_find(const struct boundary *boundary, const char *name, const char *search_path);

/* Under read confinement: the program, its interpreters, and the installations that they are in. */
void program_grant_reads(struct boundary *boundary, const char *program, const char *search_path);

/* Each entry of sandbox.exec, with its interpreters and loader. */
void program_grant_listed(struct boundary *boundary, const char *search_path);
