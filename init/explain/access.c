#include "init/explain/access.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "init/confine/advice.h"
#include "init/confine/resolve.h"
#include "init/os/sysctl.h"
#include "policy/util/file.h"

struct search {
    struct access_denial *out;
    const struct identity *identity;
    unsigned links;
};

/* The path itself, or the closest folder above it that exists. */
static char *existing_part(const char *real, struct stat *status)
{
    char *path = xstrdup(real);

    while (stat(path, status) < 0 && !streq(path, "/")) {
        char *parent = path_parent(path);

        free(path);
        path = parent;
    }
    return path;
}

static PRINTF(3, 4) bool found(struct search *search, const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_vprintf(&search->out->cause, format, args);
    va_end(args);
    text_puts(&search->out->fix, fix);
    return true;
}

static bool deny_by_bits(struct search *search, const char *path, const struct stat *status,
                         int mode)
{
    const struct identity *identity = search->identity;

    if (identity_may(identity, path, status, mode))
        return false;
    AUTO_FREE char *fix = advice_on_permissions(identity, path, status);
    return found(search, fix, "file permissions keep uid %u from %s %s (owner %u:%u, mode %04o)",
                 identity->uid,
                 mode == R_OK               ? "reading"
                 : mode == W_OK             ? "writing"
                 : S_ISDIR(status->st_mode) ? "entering"
                                            : "running",
                 path, status->st_uid, status->st_gid, status->st_mode & 07777);
}

static bool is_protected_link(const struct search *search, const struct stat *folder,
                              const struct stat *link)
{
    return (folder->st_mode & S_ISVTX) && (folder->st_mode & S_IWOTH) &&
           link->st_uid != folder->st_uid && link->st_uid != search->identity->uid &&
           sysctl_number("fs/protected_symlinks");
}

/* `is_end` is false for the target of a link that the path only passes through. */
static bool deny_by_lookup(struct search *search, const char *path, bool is_end)
{
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_FREE char *folder = xstrdup("/");
    struct stat status, link;

    strings_split(&names, path, "/");
    for (size_t i = 0; i < names.count && stat(folder, &status) == 0; i++) {
        AUTO_FREE char *entry = path_join(folder, names.items[i]);
        bool is_last = is_end && i + 1 == names.count;
        char target[PATH_MAX] = "";

        if (!S_ISDIR(status.st_mode))
            return found(search, "", "%s is not a folder", folder);
        if (deny_by_bits(search, folder, &status, X_OK))
            return true;
        if (lstat(entry, &link) == 0 && readlink(entry, target, sizeof(target) - 1) > 0) {
            AUTO_FREE char *next = path_join(folder, target);

            if (++search->links > LINKS_MAX)
                return found(search, "", "the links at %s never end", entry);
            if (is_last && is_protected_link(search, &status, &link))
                return found(search, "name its target",
                             "%s is another user's link in a shared folder, which the kernel does "
                             "not follow",
                             entry);
            if (deny_by_lookup(search, next, is_last))
                return true;
        }
        free(folder);
        folder = walk_resolve(entry);
    }
    return false;
}

static bool deny_by_mount(struct search *search, const char *path, const struct stat *status,
                          int mode)
{
    struct statvfs mount;

    if (statvfs(path, &mount) < 0 || !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)))
        return false;
    if (mode == W_OK && (mount.f_flag & ST_RDONLY))
        return found(search, "mount a volume or a tmpfs there", "%s is on a read-only mount", path);
    return mode == X_OK && (mount.f_flag & ST_NOEXEC) &&
           found(search, "mount it with exec", "%s is on a noexec mount", path);
}

bool access_is_denied(struct access_denial *out, const struct identity *identity, const char *path,
                      int mode)
{
    struct search search = { .out = out, .identity = identity };
    struct stat status;
    AUTO_FREE char *real = walk_resolve(path), *existing = existing_part(real, &status);

    *out = (struct access_denial){ 0 };
    if (deny_by_lookup(&search, path, true))
        return true;

    /* What is not there yet has to be made, by us or by the app. */
    bool exists = streq(existing, real);
    if (mode == F_OK || (!exists && mode != W_OK))
        return mode == F_OK && !exists && deny_by_mount(&search, existing, &status, W_OK);
    if (mode == X_OK && !S_ISREG(status.st_mode))
        return found(&search, "", "%s is not a program", real);
    return deny_by_mount(&search, existing, &status, mode) ||
           deny_by_bits(&search, existing, &status, mode) ||
           (mode == W_OK && S_ISDIR(status.st_mode) &&
            deny_by_bits(&search, existing, &status, X_OK));
}

void access_denial_free(struct access_denial *denial)
{
    text_free(&denial->cause);
    text_free(&denial->fix);
}
