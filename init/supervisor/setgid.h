/* Set-gid folders on a file system that ignores the bit, as fuse-overlayfs does. What an app makes
 * there has the app's own group, and not the folder's. */
#pragma once

#include <ev.h>

#include "init/plan/plan.h"

/* Gives each peer's socket the caller's group as it appears, where the file system will not. Call
 * it once the folders are made, and before any app runs. */
void setgid_mend_peers(struct ev_loop *loop, const struct plan *plan);

/* For a folder that several apps write. Their files are too many, and too quick, to be followed. */
void setgid_warn_if_ignored(const char *path, const struct app *writer);
