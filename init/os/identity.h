/* Who a process runs as, and giving up everything else. Functions return 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "policy/util/codec.h"

#define FIRST_APP_UID 10000

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    bool is_own; /* The uid is this process's alone, not the one that agent-init was started as. */
};

/* Whether we are root with the capabilities to hand out uids. */
bool identity_can_switch(void);
bool identity_has_one_uid(void); /* Our user namespace maps no other. */
struct identity identity_current(void);
struct identity identity_new(uid_t uid, gid_t gid);
bool identity_is_member(const struct identity *identity, gid_t group);
void identity_join(struct identity *identity, gid_t group);

/* "UID" or "UID:GID". Without a GID it is the same number. */
bool parse_user(const char *string, uid_t *uid, gid_t *gid);

/* Takes on the identity, with no capability and no way to gain one, and checks the result. */
int identity_assume(const struct identity *identity);

/* Whether permission bits could let this identity at the file. `mode` is R_OK, W_OK or X_OK. Where
 * an ACL may matter the answer is yes, so a no can be relied on. */
bool identity_may(const struct identity *identity, const char *path, const struct stat *status,
                  int mode);

/* The same, and it can pass through each folder above. `path` has no links in it. */
bool identity_may_reach(const struct identity *identity, const char *path, int mode);

coder identity_coder;
