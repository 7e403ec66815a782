#include "init/confine/protect.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/hide.h"
#include "init/confine/mounts.h"
#include "init/confine/repository.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/linkless.h"
#include "init/os/mount_table.h"
#include "policy/paths.h"
#include "policy/protect_sets.h"
#include "policy/util/file.h"

/* A protected file that has other names. */
struct shared_file {
    char *path;
    struct stat status;
};

struct planner {
    struct boundary *boundary;
    struct protection *protection;
    const char *origin; /* of the rules being added */
    bool is_set;        /* They come from a set, not from the user's own list. */
    struct shared_file *shared;
    size_t shared_count;
    struct strings links; /* met in protected folders, and not followed yet */
};

static bool is_folder(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_in_root(const struct planner *planner, const char *real)
{
    AUTO_FREE char *folder = path_parent(real);

    return paths_cover(&planner->protection->roots, folder);
}

static bool holds_write_grant(const struct planner *planner, const char *real)
{
    const struct strings *writable = &planner->boundary->writable;

    for (size_t i = 0; i < writable->count; i++)
        if (path_within(writable->items[i], real))
            return true;
    return false;
}

/* With `except`, the last segment is a pattern. */
static bool add_rule(const struct planner *planner, char *real, bool hides,
                     const struct strings *except)
{
    struct path_rule rule = { .path = real,
                              .is_pattern = except != NULL,
                              .hides = hides,
                              .origin = (char *)planner->origin,
                              .is_from_set = planner->is_set };

    if (except)
        rule.exceptions = *except;
    return protection_add(planner->protection, &rule);
}

/* The path without links. A link on the way that the app could replace becomes read-only. */
static char *pin_links(const struct planner *planner, const char *path, unsigned links)
{
    AUTO_CLOSE int fd = path_fault(path) ? -ELOOP : linkless_open(path, O_PATH, 0);
    char target[PATH_MAX] = "";

    if (fd != -ELOOP || streq(path, "/") || links > LINKS_MAX)
        return xstrdup(path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *folder = pin_links(planner, parent, links);
    const char *name = path_leaf(path);
    if (!*name || streq(name, "."))
        return xstrdup(folder);
    if (streq(name, ".."))
        return path_parent(folder);
    AUTO_FREE char *entry = path_join(folder, name);
    if (readlink(entry, target, sizeof(target) - 1) < 0)
        return xstrdup(entry);
    if (is_in_root(planner, entry))
        add_rule(planner, entry, false, NULL);
    AUTO_FREE char *next = path_join(folder, target);
    return pin_links(planner, next, links + 1);
}

/* The folder's links are resolved, and the pattern is kept. */
static char *pin_pattern(const struct planner *planner, const char *pattern)
{
    AUTO_FREE char *parent = path_parent(pattern);
    AUTO_FREE char *folder = pin_links(planner, parent, 0);

    return path_join(folder, path_leaf(pattern));
}

static void list_matches(struct strings *out, const struct planner *planner, const char *pattern,
                         const struct strings *except)
{
    AUTO_FREE char *parent = path_parent(pattern);
    DIR *folder = opendir(parent);

    if (!folder) {
        if (errno != ENOENT && errno != ENOTDIR)
            hide_refuse_if_shut(&planner->boundary->identity, pattern, errno);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;

        if (!streq(name, ".") && !streq(name, "..") && name_matches(path_leaf(pattern), name) &&
            !(except->count && name_matches_any((const char *const *)except->items, name)))
            strings_adopt(out, path_join(parent, name));
    }
    closedir(folder);
    strings_sort_unique(out);
}

static enum visit_next on_protected(const struct visit *visit, void *context)
{
    struct planner *planner = context;
    const struct identity *identity = &planner->boundary->identity;
    struct stat status;

    if (visit->error)
        hide_refuse_if_shut(identity, visit->path, visit->error);
    if (S_ISLNK(visit->type) && planner->is_set)
        strings_add(&planner->links, visit->path);
    if (S_ISREG(visit->type) &&
        fstatat(visit->folder, visit->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_nlink > 1 &&
        (status.st_uid == identity->uid || identity_may(identity, visit->path, &status, W_OK)))
        *APPEND(planner->shared, planner->shared_count) =
            (struct shared_file){ xstrdup(visit->path), status };
    return VISIT_ENTER;
}

static void add_one_readonly(struct planner *planner, const char *path)
{
    AUTO_FREE char *real = pin_links(planner, path, 0);

    /* A link in .devcontainer may well lead to the project itself, and hooks to /dev/null. */
    if (planner->is_set && (!is_in_root(planner, real) || holds_write_grant(planner, real)))
        return;
    bool is_covered = protection_place(planner->protection, real).write.rule;
    if ((planner->is_set && is_covered) || !add_rule(planner, real, false, NULL))
        return;
    if (is_in_root(planner, real) || holds_write_grant(planner, real))
        linkless_visit(real, on_protected, planner);
}

static void add_readonly(struct planner *planner, const char *path, const struct strings *except)
{
    AUTO_STRINGS struct strings matches = { 0 };

    if (!except) {
        add_one_readonly(planner, path);
        return;
    }
    AUTO_FREE char *pattern = pin_pattern(planner, path);
    if (planner->is_set && !is_in_root(planner, pattern))
        return;
    list_matches(&matches, planner, pattern, except);
    for (size_t i = 0; i < matches.count; i++)
        add_one_readonly(planner, matches.items[i]);
    add_rule(planner, pattern, false, except);
}

/* Hooks are often links to scripts in the work tree. */
static void follow_links(struct planner *planner)
{
    for (size_t i = 0; i < planner->links.count; i++)
        add_one_readonly(planner, planner->links.items[i]);
    strings_free(&planner->links);
}

/* hide.c has chosen the file guard for these, and some are covered by no rule so far. */
static void adopt_hidden(const struct planner *planner)
{
    const struct boundary *boundary = planner->boundary;

    for (size_t i = 0; i < boundary->hidden_count; i++) {
        const struct hidden *hidden = &boundary->hidden[i];

        if (hidden->how == HIDDEN_BY_FILE_GUARD &&
            !protection_place(planner->protection, hidden->path).read.rule)
            add_rule(planner, hidden->path, true, NULL);
    }
}

/* This holds for names that appear later too, which no mount can. */
static void add_hidden_pattern(struct planner *planner, const char *path,
                               const struct strings *except)
{
    AUTO_FREE char *pattern = pin_pattern(planner, path);
    AUTO_STRINGS struct strings matches = { 0 };

    list_matches(&matches, planner, pattern, except);
    if (is_in_root(planner, pattern))
        add_rule(planner, pattern, true, except);
    else /* No entry has this name, but its folder is then granted entry by entry. */
        hide_plan(planner->boundary, pattern, HIDE_ASKED);
    for (size_t i = 0; i < matches.count; i++) {
        AUTO_FREE char *real = pin_links(planner, matches.items[i], 0);

        if (!streq(real, "/dev/null"))
            hide_plan(planner->boundary, real, HIDE_ASKED);
    }
    adopt_hidden(planner);
}

static void add_routes(struct planner *planner, const struct strings *env)
{
    const struct strings *projects = &planner->protection->projects;
    CLEANUP(git_routes_free) struct git_routes routes = { 0 };

    git_routes_of_user(&routes, env);
    for (size_t i = 0; i < projects->count; i++)
        git_routes_of_folder(&routes, projects->items[i]);
    for (size_t i = 0; i < routes.unreadable.count; i++)
        if (is_in_root(planner, routes.unreadable.items[i]))
            hide_refuse_if_shut(&planner->boundary->identity, routes.unreadable.items[i], EACCES);
    for (const struct git_route *route = routes.items; route < routes.items + routes.count;
         route++) {
        AUTO_FREE char *entries = path_join(route->path, "*");

        add_readonly(planner, route->is_shelf ? entries : route->path,
                     route->is_shelf ? &route->known : NULL);
    }
}

/* Python's virtual environments are often called .env. */
static bool is_virtual_environment(const char *path)
{
    AUTO_FREE char *mark = path_join(path, "pyvenv.cfg");

    return access(mark, F_OK) == 0;
}

static void add_entries(struct planner *planner, const struct protect_set *set, const char *project)
{
    AUTO_STRINGS struct strings except = { 0 };

    for (const char *const *name = set->exceptions; *name; name++)
        strings_add(&except, *name);
    for (const char *const *name = set->entries; *name; name++) {
        AUTO_FREE char *path = path_join(project, *name);

        if (!set->hides)
            add_readonly(planner, path, strchr(*name, '*') ? &except : NULL);
        else if (strchr(*name, '*') || !is_virtual_environment(path))
            add_hidden_pattern(planner, path, &except);
    }
}

static void add_set(struct planner *planner, const struct protect_set *set,
                    const struct protect_request *request)
{
    const struct strings *projects = &planner->protection->projects;
    AUTO_FREE char *origin = xformat("protect: %s", set->name);

    planner->origin = origin;
    planner->is_set = true;
    if (set->covers_repositories)
        add_routes(planner, request->env);
    for (size_t i = 0; i < projects->count; i++)
        add_entries(planner, set, projects->items[i]);
    for (size_t i = 0; set->covers_manifest && i < request->own_files.count; i++)
        add_readonly(planner, request->own_files.items[i], NULL);
    follow_links(planner);
    planner->is_set = false;
    planner->origin = NULL;
}

static bool is_pattern(const char *path)
{
    return strchr(path_leaf(path), '*');
}

static void add_listed(struct planner *planner, const char *path, bool hides)
{
    AUTO_FREE char *origin = xformat("%s: %s", hides ? "hide" : "readonly", path);
    AUTO_FREE char *folder = path_parent(path);
    static const struct strings no_exceptions;

    if (strchr(folder, '*') && access(folder, F_OK) < 0)
        refuse("name each folder", "%s has a * before its last segment", path);
    planner->origin = origin;
    if (!hides) {
        add_readonly(planner, path, is_pattern(path) ? &no_exceptions : NULL);
    } else if (is_pattern(path)) {
        add_hidden_pattern(planner, path, &no_exceptions);
    } else {
        hide_plan(planner->boundary, path, HIDE_ASKED);
        adopt_hidden(planner);
    }
    planner->origin = NULL;
}

static bool has_writable_alias(const struct planner *planner, const char *path)
{
    AUTO_STRINGS struct strings aliases = { 0 };

    must_succeed(mount_aliases(&aliases, path, false), "examine the mounts");
    for (size_t i = 0; i < aliases.count; i++)
        if (is_in_root(planner, aliases.items[i]) || holds_write_grant(planner, aliases.items[i]))
            return true;
    return false;
}

/* A Landlock rule binds to the inode, so a folder that is mounted twice is open by either name. */
static void add_aliases(struct planner *planner)
{
    struct protection *protection = planner->protection;
    bool has_any = false;

    for (size_t i = 0; i < protection->roots.count && !has_any; i++)
        has_any = has_writable_alias(planner, protection->roots.items[i]);
    for (size_t i = 0, count = protection->rule_count; i < count; i++) {
        struct path_rule rule = protection->rules[i];
        AUTO_STRINGS struct strings aliases = { 0 };

        if (has_any || !is_in_root(planner, rule.path))
            must_succeed(mount_aliases(&aliases, rule.path, false), "examine the mounts");
        for (size_t j = 0; j < aliases.count; j++) {
            struct path_rule alias = rule;

            alias.path = aliases.items[j];
            alias.is_pattern = rule.is_pattern && ends_with(alias.path, path_leaf(rule.path));
            if (is_in_root(planner, alias.path) || holds_write_grant(planner, alias.path))
                protection_add(protection, &alias);
        }
    }
}

static int compare_shared(const void *left, const void *right)
{
    const struct stat *a = &((const struct shared_file *)left)->status;
    const struct stat *b = &((const struct shared_file *)right)->status;

    if (a->st_dev != b->st_dev)
        return a->st_dev < b->st_dev ? -1 : 1;
    return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

static enum visit_next on_writable(const struct visit *visit, void *context)
{
    const struct planner *planner = context;
    struct shared_file file;

    if (protection_place(planner->protection, visit->path).write.rule)
        return VISIT_SKIP;
    if (visit->error)
        hide_refuse_if_shut(&planner->boundary->identity, visit->path, visit->error);
    if (!S_ISREG(visit->type) ||
        fstatat(visit->folder, visit->name, &file.status, AT_SYMLINK_NOFOLLOW) < 0)
        return VISIT_ENTER;
    const struct shared_file *twin =
        bsearch(&file, planner->shared, planner->shared_count, sizeof(file), compare_shared);
    if (twin)
        refuse(xformat("replace %s with a copy, or protect it too", visit->path),
               "cannot keep %s read-only: %s is a hard link to it, and can be written", twin->path,
               visit->path);
    return VISIT_ENTER;
}

static void check_hard_links(struct planner *planner)
{
    const struct strings *writable = &planner->boundary->writable;

    if (!planner->shared_count)
        return;
    qsort(planner->shared, planner->shared_count, sizeof(*planner->shared), compare_shared);
    for (size_t i = 0; i < writable->count; i++)
        linkless_visit(writable->items[i], on_writable, planner);
    for (size_t i = 0; i < planner->shared_count; i++)
        free(planner->shared[i].path);
    free(planner->shared);
}

/* A mount needs something to sit on. In a subfolder that folder would have to be pinned by a mount
 * too, and then nothing could be renamed into or out of it. */
static bool suits_a_mount(const struct protection *protection, const struct path_rule *rule)
{
    AUTO_FREE char *folder = path_parent(rule->path);
    struct stat status;

    return !rule->hides && !rule->is_pattern && lstat(rule->path, &status) == 0 &&
           !S_ISLNK(status.st_mode) && streq(protection_place(protection, folder).root, folder);
}

/* A mount falls off when the user replaces its file, as git does, so the sets never get one. */
static enum protection_means choose_means(const struct planner *planner)
{
    const struct protection *protection = planner->protection;
    bool needs_more = false, mounts_suffice = !protection->sets.count;

    for (size_t i = 0; i < protection->rule_count; i++) {
        if (is_in_root(planner, protection->rules[i].path)) {
            needs_more = true;
            mounts_suffice = mounts_suffice && suits_a_mount(protection, &protection->rules[i]);
        }
    }
    if (!needs_more)
        return PROTECT_BY_LANDLOCK;
    return mounts_suffice && mounts_are_allowed() ? PROTECT_BY_MOUNTS : PROTECT_BY_GUARD;
}

static void require_means(const struct planner *planner)
{
    const struct protection *protection = planner->protection;
    const char *fault = hide_file_guard_fault(planner->boundary->abi);

    if (planner->boundary->abi >= ABI_FILES && (protection->means != PROTECT_BY_GUARD || !fault))
        return;
    refuse("mount those paths read-only yourself, and drop the rule", "cannot hold \"%s\": %s",
           protection->rules[0].origin, fault);
}

static bool is_project(const struct boundary *boundary, const struct grant *grant)
{
    static const char *const system[] = { "/dev", "/dev/pts", "/dev/shm", "/dev/mqueue", NULL };

    if (grant->access != ACCESS_WRITE || !is_folder(grant->real) ||
        (word_index(grant->real, system) >= 0 && !streq(grant->real, boundary->folder)))
        return false;
    if (grant->reason)
        return streq(grant->path, boundary->folder) || is_git_folder(AT_FDCWD, grant->real);
    return boundary->containment != CONTAIN_BY_POLICY ||
           !path_is_own_folder(grant->path, boundary->policy->name);
}

void protect_list_projects(struct strings *out, const struct boundary *boundary)
{
    for (size_t i = 0; i < boundary->grant_count; i++)
        if (is_project(boundary, &boundary->grants[i]))
            strings_add(out, boundary->grants[i].real);
    strings_sort_unique(out);
}

void protect_plan(struct boundary *boundary, const struct protect_request *request)
{
    struct protection *protection = &boundary->protection;
    struct planner planner = { .boundary = boundary, .protection = protection };

    if (!request->readonly.count && !request->hide.count && !request->sets.count)
        return;
    for (size_t i = 0; i < boundary->writable.count; i++)
        if (is_folder(boundary->writable.items[i]))
            strings_add(&protection->roots, boundary->writable.items[i]);
    strings_sort_unique(&protection->roots);
    protect_list_projects(&protection->projects, boundary);
    strings_add_all(&protection->sets, &request->sets);
    strings_sort_unique(&protection->sets);

    for (size_t i = 0; i < protection->sets.count; i++)
        add_set(&planner, protect_set_find(protection->sets.items[i]), request);
    for (size_t i = 0; i < request->readonly.count; i++)
        add_listed(&planner, request->readonly.items[i], false);
    for (size_t i = 0; i < request->hide.count; i++)
        add_listed(&planner, request->hide.items[i], true);
    if (!protection->rule_count)
        return;
    add_aliases(&planner);
    check_hard_links(&planner);
    protection->means = choose_means(&planner);
    require_means(&planner);
}

/* A nameless file takes the same right as any other, and leaves nothing behind. */
static bool can_write_in(const char *folder)
{
    AUTO_CLOSE int fd = linkless_open(folder, O_TMPFILE | O_WRONLY, 0600);

    return fd >= 0;
}

int protect_prove(const struct protection *protection)
{
    AUTO_FREE char *tried = NULL;

    for (size_t i = 0; i < protection->rule_count; i++) {
        const char *path = protection->rules[i].path;
        AUTO_CLOSE int fd = linkless_open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY, 0);
        AUTO_FREE char *folder =
            protection->means == PROTECT_BY_GUARD ? path_parent(path) : xstrdup(path);

        if (fd >= 0 || ((!tried || !streq(tried, folder)) && can_write_in(folder))) {
            log_error("do not redirect output to it, or mount it twice", "%s can still be written",
                      path);
            return -EPERM;
        }
        free(tried);
        tried = xstrdup(folder);
    }
    return 0;
}
