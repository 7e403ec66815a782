/* What init changes in the filesystem before any app exists. It must cope with whatever an earlier
 * boot, or an earlier app, left behind, and it follows no link that an app could have made. */
#pragma once

#include "init/plan/plan.h"

/* users.c: /etc/passwd and /etc/group, rewritten atomically, and only if they would change. */
void setup_users(const struct plan *plan);

/* folders.c */
void setup_own_folders(struct plan *plan); /* scratch, run, peers and state folders */
void setup_write_paths(const struct plan *plan);
void setup_private_folder(struct plan *plan); /* for --containment */
void remove_private_folder(const struct plan *plan);

/* Makes a folder, or takes over the one that is there. Returns 0 or a negative errno. */
int claim_folder(const char *path, uid_t uid, gid_t gid, mode_t mode);

/* files.c: what apps read from the state folder, and the variables that point there. */
void setup_policy_copy(const struct plan *plan, struct app *app);
void setup_certificates(struct plan *plan);
void setup_snapshot(const struct plan *plan, struct app *app);

/* stdio.c: lets an app with a uid of its own open /dev/stdout and the like. */
void stdio_share(int fd, gid_t group, mode_t group_rights);
void stdio_restore(void);
