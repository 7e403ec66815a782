#include "init/os/identity.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "policy/util/file.h"

#define BIT(capability) ((uint64_t)1 << (capability))

static int held_capabilities(uint64_t *out)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2];

    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    *out = (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
    return 0;
}

bool identity_has_one_uid(void)
{
    AUTO_TEXT struct text map = { 0 };
    AUTO_STRINGS struct strings fields = { 0 };

    if (file_read("/proc/self/uid_map", FILE_SIZE_MAX, &map) == 0)
        strings_split(&fields, text_string(&map), " \n");
    return fields.count == 3 && streq(fields.items[2], "1");
}

bool identity_can_switch(void)
{
    uint64_t needed = BIT(CAP_SETUID) | BIT(CAP_SETGID) | BIT(CAP_CHOWN) | BIT(CAP_KILL), held = 0;

    return geteuid() == 0 && held_capabilities(&held) == 0 && (held & needed) == needed &&
           !identity_has_one_uid();
}

struct identity identity_current(void)
{
    struct identity identity = { .uid = geteuid(), .gid = getegid() };
    int count = getgroups(0, NULL);
    AUTO_FREE gid_t *groups = xalloc(sizeof(gid_t) * (size_t)(count > 0 ? count : 0));

    count = count > 0 ? getgroups(count, groups) : 0;
    identity_join(&identity, identity.gid);
    for (int i = 0; i < count; i++)
        identity_join(&identity, groups[i]);
    return identity;
}

struct identity identity_new(uid_t uid, gid_t gid)
{
    struct identity identity = { .uid = uid, .gid = gid, .is_own = true };

    identity_join(&identity, gid);
    return identity;
}

bool parse_user(const char *string, uid_t *uid, gid_t *gid)
{
    AUTO_FREE char *first = xstrndup(string, strcspn(string, ":"));
    const char *colon = strchr(string, ':');
    uint64_t user, group;

    if (!parse_number(first, UINT32_MAX - 1, &user) ||
        !parse_number(colon ? colon + 1 : first, UINT32_MAX - 1, &group))
        return false;
    *uid = (uid_t)user;
    *gid = (gid_t)group;
    return true;
}

bool identity_is_member(const struct identity *identity, gid_t group)
{
    for (size_t i = 0; i < identity->group_count; i++)
        if (identity->groups[i] == group)
            return true;
    return false;
}

void identity_join(struct identity *identity, gid_t group)
{
    if (!identity_is_member(identity, group))
        *APPEND(identity->groups, identity->group_count) = group;
}

/* Without CAP_SETPCAP the set stays, and no_new_privs keeps it out of reach. */
static int empty_bounding_set(void)
{
    uint64_t held = 0;
    int r = held_capabilities(&held);

    if (r < 0 || !(held & BIT(CAP_SETPCAP)))
        return r;
    for (unsigned long capability = 0;; capability++)
        if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return errno == EINVAL && capability > CAP_AUDIT_READ ? 0 : -errno;
}

static int verify(const struct identity *identity)
{
    uid_t uids[3];
    gid_t gids[3];
    uint64_t held = 0;

    if (getresuid(&uids[0], &uids[1], &uids[2]) < 0 || getresgid(&gids[0], &gids[1], &gids[2]) < 0)
        return -errno;
    for (size_t i = 0; i < 3; i++)
        if (uids[i] != identity->uid || gids[i] != identity->gid)
            return -EPERM;
    int r = held_capabilities(&held);
    if (r == 0 && (held || (identity->uid != 0 && setuid(0) == 0)))
        return -EPERM;
    return r;
}

int identity_assume(const struct identity *identity)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[2] = { 0 };
    int r = empty_bounding_set();

    if (r < 0)
        return r;
    if ((identity->is_own || identity->uid != geteuid()) &&
        setgroups(identity->group_count, identity->groups) < 0)
        return -errno;

    /* Clearing the permitted set clears the ambient set with it. */
    if (setresgid(identity->gid, identity->gid, identity->gid) < 0 ||
        setresuid(identity->uid, identity->uid, identity->uid) < 0 ||
        syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return verify(identity);
}

bool identity_may(const struct identity *identity, const char *path, const struct stat *status,
                  int mode)
{
    bool owner = (status->st_mode >> 6) & (mode_t)mode,
         group = (status->st_mode >> 3) & (mode_t)mode;
    bool others = status->st_mode & (mode_t)mode;

    if (status->st_uid == identity->uid)
        return owner;
    if (identity_is_member(identity, status->st_gid) ? group : others)
        return true;

    /* With an ACL, the group bits are the most that any named user or group gets. */
    return group && getxattr(path, "system.posix_acl_access", NULL, 0) > 0;
}

bool identity_may_reach(const struct identity *identity, const char *path, int mode)
{
    AUTO_FREE char *step = xstrdup(path);
    struct stat status;

    for (char *slash = step; slash; mode = X_OK) {
        if (stat(*step ? step : "/", &status) < 0 || !identity_may(identity, step, &status, mode))
            return false;
        if ((slash = strrchr(step, '/')))
            *slash = '\0';
    }
    return true;
}

static void code_groups(struct codec *codec, struct identity *identity)
{
    const struct node *groups = node_get(codec->map, "groups");

    codec_require(codec, "groups", groups);
    for (size_t i = 0; i < node_count(groups); i++)
        if (groups->items[i]->number >= 0 && groups->items[i]->number < UINT32_MAX)
            identity_join(identity, (gid_t)groups->items[i]->number);
    if (codec->action == CODEC_FREE)
        free(identity->groups);
    if (codec->action != CODEC_WRITE)
        return;
    json_open_list(codec->json, "groups");
    for (size_t i = 0; i < identity->group_count; i++)
        json_number(codec->json, NULL, identity->groups[i]);
    json_close(codec->json);
}

void identity_coder(struct codec *codec, void *value)
{
    struct identity *identity = value;

    CODEC_NUMBER(codec, "uid", identity->uid, 0, UINT32_MAX - 1);
    CODEC_NUMBER(codec, "gid", identity->gid, 0, UINT32_MAX - 1);
    codec_bool(codec, "own", &identity->is_own);
    code_groups(codec, identity);
}
