#include "init/confine/hide.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "init/confine/landlock.h"
#include "init/confine/mounts.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/mount_table.h"
#include "init/os/sysctl.h"
#include "policy/util/file.h"

/* musl's nftw() silently skips what lies deeper than this, and no path can. */
#define SURVEY_FDS (PATH_MAX / 2)

/* nftw() passes no context. */
static struct survey {
    const struct boundary *boundary;
    const struct identity *identity;
    bool is_store;
    char *witness;
    struct strings linked; /* files that the app could read under another name */
    struct strings link_targets;
    struct listing {
        char *folder;
        ino_t *inodes; /* sorted */
        size_t count;
    } * listings; /* the latest at each depth */
    size_t depths;
} survey;

static bool could_read(const struct identity *identity, const char *path, const struct stat *status)
{
    /* An owner can chmod. */
    return status->st_uid == identity->uid || identity_may(identity, path, status, R_OK) ||
           (S_ISDIR(status->st_mode) && identity_may(identity, path, status, X_OK));
}

/* We cannot look at `path`. If the app owns the folder in the way, it could have shut it so that a
 * link there goes unseen, and can open it again. */
static void refuse_if_shut_by_app(const struct identity *identity, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;

    if (lstat(path, &status) < 0 && !streq(path, "/"))
        refuse_if_shut_by_app(identity, parent);
    else if (status.st_uid == identity->uid)
        refuse(xformat("chmod u+rx %s", path),
               "cannot look into %s for what has to be hidden or protected", path);
}

void hide_refuse_if_shut(const struct identity *identity, const char *path, int error)
{
    if (error != EACCES)
        refuse("run agent-init --doctor", "cannot examine %s: %s", path, strerror(error));
    refuse_if_shut_by_app(identity, path);
}

const char *hide_file_guard_fault(int abi)
{
    if (abi < ABI_REFER)
        return "it takes Landlock ABI 2 (Linux 5.19)";
    if (sysctl_number("kernel/yama/ptrace_scope") > 1)
        return "kernel.yama.ptrace_scope is above 1, so the file guard cannot see the app's calls";
    return access("/proc/self/exe", F_OK) < 0 ? "the file guard needs /proc" : NULL;
}

/* Any other error says nothing of what is there. */
static bool leads_nowhere(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG;
}

/* A target that we cannot look at counts: the app may have shut a folder on the way there. */
static bool may_lead_to_contents(const char *link)
{
    struct stat target;

    if (stat(link, &target) < 0)
        return !leads_nowhere(errno);
    return S_ISREG(target.st_mode) || S_ISDIR(target.st_mode);
}

static int compare_inodes(const void *a, const void *b)
{
    ino_t left = *(const ino_t *)a, right = *(const ino_t *)b;

    return (left > right) - (left < right);
}

static void listing_free(struct listing *listing)
{
    free(listing->folder);
    free(listing->inodes);
}

static const struct listing *list_folder(const char *path, size_t depth)
{
    while (survey.depths <= depth)
        (void)APPEND(survey.listings, survey.depths);
    struct listing *listing = &survey.listings[depth];
    if (listing->folder && streq(listing->folder, path))
        return listing;
    listing_free(listing);
    *listing = (struct listing){ .folder = xstrdup(path) };

    DIR *folder = opendir(path);
    if (!folder)
        return listing;
    for (const struct dirent *entry; (entry = readdir(folder));)
        *APPEND(listing->inodes, listing->count) = entry->d_ino;
    closedir(folder);
    if (listing->count)
        qsort(listing->inodes, listing->count, sizeof(ino_t), compare_inodes);
    return listing;
}

/* As with GnuPG's locks. */
static bool has_all_names_in_one_folder(const char *path, const struct stat *status, size_t depth)
{
    AUTO_FREE char *parent = path_parent(path);
    const struct listing *listing = list_folder(parent, depth);
    size_t first = 0;

    for (size_t end = listing->count; first < end;) {
        size_t middle = (first + end) / 2;

        if (listing->inodes[middle] < status->st_ino)
            first = middle + 1;
        else
            end = middle;
    }
    size_t last = first + status->st_nlink - 1;
    return last < listing->count && listing->inodes[last] == status->st_ino;
}

/* Under this name or, through another mount, as the same file. */
static bool is_shown(const char *path, const struct stat *status)
{
    const struct boundary *boundary = survey.boundary;
    struct stat shown;

    for (size_t i = 0; i < boundary->grant_count; i++)
        if (boundary->grants[i].access == ACCESS_SHOWN &&
            (path_within(path, boundary->grants[i].real) ||
             (stat(boundary->grants[i].real, &shown) == 0 && shown.st_dev == status->st_dev &&
              shown.st_ino == status->st_ino)))
            return true;
    return false;
}

static int survey_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    if (type == FTW_DNR || type == FTW_NS)
        refuse_if_shut_by_app(survey.identity, path);
    if (type == FTW_SL && may_lead_to_contents(path))
        strings_adopt(&survey.link_targets, walk_resolve(path));
    if (type != FTW_F || !S_ISREG(status->st_mode) || (survey.is_store && is_shown(path, status)))
        return 0;
    if (!survey.witness)
        survey.witness = xstrdup(path);
    if (status->st_nlink > 1 && could_read(survey.identity, path, status) &&
        (where->level == 0 || !has_all_names_in_one_folder(path, status, (size_t)where->level)))
        strings_add(&survey.linked, path);
    return 0;
}

static bool is_mounted(const char *path)
{
    return must_succeed(is_mount_point(path), "examine the mounts");
}

/* A mount pins only its own name. If the app renames a folder above it, the next boot's mount lands
 * on nothing and the file lies open. Returns such a folder, or NULL. */
static char *renameable_ancestor(const struct boundary *boundary, const char *path)
{
    char *folder = path_parent(path);

    while (!streq(folder, "/")) {
        char *parent = path_parent(folder);
        struct stat status;

        if (boundary_find(boundary, parent, ACCESS_WRITE) && !is_mounted(folder) &&
            stat(parent, &status) == 0 &&
            (status.st_uid == boundary->identity.uid ||
             identity_may(&boundary->identity, parent, &status, W_OK))) {
            free(parent);
            return folder;
        }
        free(folder);
        folder = parent;
    }
    free(folder);
    return NULL;
}

static noreturn void refuse_unprotected(const struct boundary *boundary, const char *path,
                                        const struct stat *status, enum hide_origin origin)
{
    const char *root = boundary_find(boundary, path, ACCESS_WRITE)->real;
    bool is_folder = S_ISDIR(status->st_mode);
    struct text fix = { 0 };

    if (origin == HIDE_CREDENTIALS)
        refuse(xformat("run from a subfolder, such as %s/project, or use --containment read-only",
                       root),
               "%s would be writable, and it holds %s, which cannot be protected there", root,
               path);
    if (status->st_uid != boundary->identity.uid)
        text_printf(&fix, "chmod %s %s, or ", is_folder ? "700" : "600", path);
    text_printf(&fix,
                is_folder ? "mount an empty folder over it (--tmpfs %s:ro,mode=0), "
                          : "mount nothing over it (-v /dev/null:%s:ro), ",
                path);
    text_printf(&fix, "or move it out of %s", root);
    refuse(fix.data,
           "cannot hide %s: it is inside the write grant %s, uid %u can read it, private mounts "
           "are not allowed here, and %s",
           path, root, boundary->identity.uid, hide_file_guard_fault(boundary->abi));
}

static noreturn void refuse_linked(const char *path)
{
    refuse(xformat("remove its other names (find / -xdev -samefile %s), or replace it with a copy",
                   path),
           "cannot hide %s: it has another hard link, which may be readable", path);
}

/* A path that is asked for gets none of the leniency that the usual stores have. */
static void be_strict(struct boundary *boundary, const char *real)
{
    for (size_t i = 0; i < boundary->exposed.count; i++)
        if (path_within(boundary->exposed.items[i], real))
            refuse_linked(boundary->exposed.items[i]);
    for (size_t i = 0; i < boundary->grant_count; i++)
        if (boundary->grants[i].access == ACCESS_SHOWN &&
            path_within(boundary->grants[i].real, real))
            boundary->grants[i].access = 0;
    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (path_within(boundary->hidden[i].path, real))
            boundary->hidden[i].is_store = false;
}

static enum hiding choose(const struct boundary *boundary, const char *path,
                          const struct stat *status, enum hide_origin origin)
{
    bool writable = boundary_find(boundary, path, ACCESS_WRITE);
    bool masked = S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
    bool shut = !could_read(&boundary->identity, path, status);

    if (survey.linked.count && origin == HIDE_ASKED)
        refuse_linked(survey.linked.items[0]);
    if (masked || (shut && is_mounted(path))) {
        char *loose = renameable_ancestor(boundary, path);

        if (loose)
            refuse(xformat("mount %s as a volume of its own, which pins its name", loose),
                   "cannot hide %s: the app could rename %s and read the file on the next boot",
                   path, loose);
        return HIDDEN_BY_OPERATOR_MOUNT;
    }
    if (!writable && boundary->abi >= ABI_FILES)
        return HIDDEN_BY_SIBLING_RULES;
    if (protection_place(&boundary->protection, path).read.rule && writable)
        return HIDDEN_BY_FILE_GUARD;
    if (shut)
        return HIDDEN_BY_PERMISSIONS;
    if (boundary->abi < ABI_FILES)
        return HIDDEN_NOT;
    if (origin != HIDE_CREDENTIALS && mounts_are_allowed())
        return HIDDEN_BY_PRIVATE_MOUNT;
    if (origin != HIDE_CREDENTIALS && !hide_file_guard_fault(boundary->abi))
        return HIDDEN_BY_FILE_GUARD;
    refuse_unprotected(boundary, path, status, origin);
}

static enum hiding choose_for_missing(const struct boundary *boundary, const char *path, int error)
{
    if (error == EACCES)
        refuse_if_shut_by_app(&boundary->identity, path);
    if (!leads_nowhere(error) && error != EACCES)
        must_succeed(-error, "examine a hidden path");
    if (!boundary_find(boundary, path, ACCESS_WRITE))
        return boundary->abi >= ABI_FILES ? HIDDEN_BY_SIBLING_RULES : HIDDEN_NOT;
    if (protection_place(&boundary->protection, path).read.rule)
        return HIDDEN_BY_FILE_GUARD;
    if (error != ENOENT)
        refuse("make the folders above it searchable", "cannot hide %s: %s", path, strerror(error));
    log_warning("create it before the boot, or end its name with * to hide it when it appears",
                "%s does not exist, so it is not hidden: a file made there later can be read",
                path);
    return HIDDEN_ABSENT;
}

/* Inside another sandbox, it may not be ours to list. */
static bool can_list_root(void)
{
    static int can = -1;

    if (can < 0) {
        AUTO_CLOSE int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        must(root < 0 && errno != EACCES ? -1 : 0, "open the root folder");
        can = root >= 0;
    }
    return can;
}

static const char *write_grant_within(const struct boundary *boundary, const char *path)
{
    for (size_t i = 0; i < boundary->writable.count; i++)
        if (path_within(boundary->writable.items[i], path))
            return boundary->writable.items[i];
    return NULL;
}

bool hide_is_free(const struct boundary *boundary, const char *path)
{
    return !write_grant_within(boundary, path) && can_list_root() && boundary->abi >= ABI_FILES &&
           !boundary_find(boundary, path, ACCESS_WRITE);
}

/* A rule binds to an inode, so one on a second mount of a folder above the path would open it too.
 * With such a name hidden, that mount is granted entry by entry. */
static void hide_under_other_mounts(struct boundary *boundary, const struct hidden *hidden)
{
    AUTO_STRINGS struct strings names = { 0 };

    must_succeed(mount_aliases_above(&names, hidden->path), "examine the mounts");
    for (size_t i = 0; i < names.count; i++)
        if (!boundary_find_hidden(boundary, names.items[i]) &&
            hide_is_free(boundary, names.items[i]))
            *APPEND(boundary->hidden, boundary->hidden_count) = (struct hidden){
                .path = xstrdup(names.items[i]),
                .how = HIDDEN_BY_SIBLING_RULES,
                .is_store = hidden->is_store,
            };
}

void hide_plan(struct boundary *boundary, const char *path, enum hide_origin origin)
{
    struct trust trust = boundary_trust(boundary);
    struct stat status;

    AUTO_WALK struct walk walk;
    int r = walk_open(&walk, path, &trust);

    /* Following a planted link to a usual store would only hide more. */
    if (walk.link && origin == HIDE_CREDENTIALS &&
        !boundary_find(boundary, walk.link, ACCESS_WRITE)) {
        AUTO_FREE char *real = walk_resolve(path);

        hide_plan(boundary, real, origin);
        return;
    }
    walk_refuse_link(&walk, "the hidden path", path);
    if (origin == HIDE_ASKED)
        be_strict(boundary, walk.real);
    if (boundary_find_hidden(boundary, walk.real) ||
        (origin != HIDE_ASKED && boundary_find(boundary, walk.real, ACCESS_SHOWN)) ||
        (origin == HIDE_CREDENTIALS && leads_nowhere(-r) && !hide_is_free(boundary, walk.real)))
        return;
    const char *granted = write_grant_within(boundary, walk.real);
    if (granted)
        refuse("work somewhere else, or stop hiding it", "%s is hidden, but %s is granted",
               walk.real, granted);

    struct hidden hidden = { .path = xstrdup(walk.real), .is_store = origin != HIDE_ASKED };
    survey = (struct survey){ boundary, &boundary->identity, .is_store = hidden.is_store };
    if (r < 0) {
        hidden.how = choose_for_missing(boundary, walk.real, -r);
    } else {
        must(fstat(walk.fd, &status), "examine a hidden path");
        must(nftw(walk.real, survey_entry, SURVEY_FDS, FTW_PHYS), "examine a hidden folder");
        for (size_t i = 0; i < survey.depths; i++)
            listing_free(&survey.listings[i]);
        free(survey.listings);
        hidden.how = choose(boundary, walk.real, &status, origin);
        hidden.witness = survey.witness;
        strings_add_all(&boundary->exposed, &survey.linked);
        strings_free(&survey.linked);
    }
    AUTO_STRINGS struct strings targets = survey.link_targets, aliases = { 0 };
    bool has_contents = r == 0 && hidden.how != HIDDEN_NOT;

    /* Such as one folder that is mounted at both /app and /workspace. */
    if (has_contents)
        must_succeed(mount_aliases(&aliases, hidden.path, hidden.how == HIDDEN_BY_OPERATOR_MOUNT),
                     "examine the mounts");
    hidden.has_aliases = aliases.count > 0;
    *APPEND(boundary->hidden, boundary->hidden_count) = hidden;

    /* With dotfile managers, ~/.aws/credentials is often a link to the real file. */
    for (size_t i = 0; has_contents && i < targets.count; i++)
        hide_plan(boundary, targets.items[i], hidden.is_store ? HIDE_LINKED : HIDE_ASKED);
    for (size_t i = 0; i < aliases.count; i++)
        hide_plan(boundary, aliases.items[i], origin);
    if (hidden.how == HIDDEN_BY_SIBLING_RULES)
        hide_under_other_mounts(boundary, &hidden);
}
