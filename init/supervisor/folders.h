/* The folders that init makes before any app exists. It copes with whatever an earlier boot or app
 * left behind, follows no link that an app could have made, and refuses if it cannot go on. */
#pragma once

#include "init/plan/runtime.h"

void folders_make_own(struct runtime *runtime);     /* scratch, run, peers and state folders */
void folders_make_private(struct runtime *runtime); /* of a single command */
void folders_make_granted(const struct plan *plan);

/* Makes a folder, or takes over the one that is there. Returns 0 or a negative errno. */
int claim_folder(const char *path, uid_t uid, gid_t gid, mode_t mode);
