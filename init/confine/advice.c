#include "init/confine/advice.h"

#include <stdlib.h>

#include "policy/util/file.h"

static bool is_within_any(const char *path, const char *roots)
{
    AUTO_STRINGS struct strings each = { 0 };

    strings_split(&each, roots, " ");
    for (size_t i = 0; i < each.count; i++)
        if (path_within(path, each.items[i]))
            return true;
    return false;
}

bool path_is_the_kernels(const char *path)
{
    return is_within_any(path, "/proc /sys /dev") && !path_within(path, "/dev/shm");
}

static bool is_the_systems(const char *path)
{
    return streq(path, "/") || streq(path, "/var") || streq(path, "/home") || streq(path, "/run") ||
           streq(path, "/root") ||
           (is_within_any(path, "/bin /boot /etc /lib /lib64 /sbin /usr") &&
            !path_within(path, "/usr/src"));
}

/* Then our root is some user outside, and so is the owner of what that user has mounted here. */
static bool is_rootless(void)
{
    AUTO_TEXT struct text map = { 0 };

    return file_read("/proc/self/uid_map", FILE_SIZE_MAX, &map) == 0 &&
           !strstr(text_string(&map), " 4294967295\n");
}

char *advice_on_permissions(const struct identity *identity, const char *path,
                            const struct stat *status)
{
    struct stat root;
    bool is_mounted_in = stat("/", &root) == 0 && root.st_dev != status->st_dev;

    if (path_is_the_kernels(path))
        return xstrdup("");
    if (status->st_uid == identity->uid)
        return xformat("chmod %s", path);
    if (is_the_systems(path))
        return xformat("work on a copy: %s is the system's", path);
    if (is_mounted_in && is_rootless())
        return xformat("map yourself to the app, as with podman run --user 0 --userns "
                       "keep-id:uid=%u,gid=%u; chown would take the files from you",
                       identity->uid, identity->gid);
    if (status->st_uid == 0)
        return xformat("chmod %s, or chown it to %u", path, identity->uid);
    return xformat(identity->is_own ? "pass --user %u to agent-init" : "run as uid %u, its owner",
                   status->st_uid);
}
