/* A child of init that looks at an app's files while no app runs. */
#pragma once

#include "init/confine/boundary.h"

/* Takes the app's uid, and gives up writing, the network and starting processes. Unless it
 * `reads_files`, it can only list folders. Returns 0 or a negative errno. */
int observer_confine(const struct boundary *boundary, bool reads_files);
