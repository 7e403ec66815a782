/* What apps read from the state folder, and the variables that point there. */
#pragma once

#include "init/plan/runtime.h"

void files_publish_policies(struct runtime *runtime);
void files_publish_boundaries(struct runtime *runtime);

/* Writes a file that `group` can read. Returns 0 or a negative errno. */
int files_publish(const struct plan *plan, const char *path, const struct text *contents,
                  gid_t group);

/* After a change to the app's policy. The file stays the same one, since a rule may name it. */
void files_update_boundary(const struct instance *instance);
