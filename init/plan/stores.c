#include "init/plan/stores.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/hide.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/mirror.h"
#include "init/plan/tools.h"
#include "policy/util/file.h"

struct stores {
    struct strings homes, paths;
    struct strings public, for_agent; /* files in them, which few runs have to list */
    bool is_listed;
};

static void add_home(struct stores *stores, const char *home)
{
    strings_add(&stores->homes, home);
    for (const struct tool_store *store = tool_stores; store->path; store++)
        strings_adopt(&stores->paths, path_join(home, store->path));
}

static void list_public_in(struct stores *stores, const char *home)
{
    for (const struct tool_store *store = tool_stores; store->path; store++) {
        AUTO_STRINGS struct strings patterns = { 0 }, names = { 0 };
        AUTO_FREE char *path = path_join(home, store->path);

        if (store->public)
            strings_split(&patterns, store->public, " ");
        for (size_t i = 0; i < patterns.count; i++)
            mirror_match(&names, path, patterns.items[i]);
        for (size_t i = 0; i < names.count; i++)
            strings_adopt(store->serves_agent ? &stores->for_agent : &stores->public,
                          path_join(path, names.items[i]));
    }
}

static void list_public(struct stores *stores)
{
    for (size_t i = 0; !stores->is_listed && i < stores->homes.count; i++)
        list_public_in(stores, stores->homes.items[i]);
    stores->is_listed = true;
}

/* A uid need not have an account, but a failed search must not pass for that. */
static void find_stores(struct stores *stores, const char *home, uid_t uid)
{
    errno = 0;
    const struct passwd *user = getpwuid(uid);

    if (!user && (errno == ENOMEM || errno == EMFILE || errno == ENFILE || errno == EIO))
        must_succeed(-errno, "find the home folder");
    if (home && home[0] == '/')
        add_home(stores, home);
    if (user && user->pw_dir[0] == '/' && (!home || !streq(home, user->pw_dir)))
        add_home(stores, user->pw_dir);
}

static bool leads_into_any(const struct strings *paths, const char *real)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_FREE char *each = walk_resolve(paths->items[i]);

        if (path_within(real, each))
            return true;
    }
    return false;
}

static void show_asked(struct boundary *boundary, const struct stores *stores, const char *given)
{
    AUTO_FREE char *path = path_absolute(given), *parent = path_parent(path);
    AUTO_FREE char *folder = walk_resolve(parent);
    struct trust trust = boundary_trust(boundary);
    AUTO_WALK struct walk walk;

    walk_open(&walk, path, &trust);
    walk_refuse_link(&walk, "the path to show", given);
    if (!leads_into_any(&stores->paths, walk.real) && !leads_into_any(&stores->paths, folder))
        refuse("name one of them, such as ~/.aws, or a file in it",
               "--show %s is not in a credential store", given);
    boundary_grant(boundary, path, ACCESS_SHOWN, "--show");
}

static bool overlaps_any(const struct strings *paths, const char *real)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_FREE char *each = walk_resolve(paths->items[i]);

        if (path_within(real, each) || path_within(each, real))
            return true;
    }
    return false;
}

/* A dotfile manager's link is followed, unless a command could have aimed it at a secret, or could
 * now write the settings that ssh obeys. */
static void show_for_agent(struct boundary *boundary, const struct stores *stores, const char *path)
{
    AUTO_FREE char *real = walk_resolve(path);
    struct stat link, target;

    if (lstat(path, &link) < 0 || stat(path, &target) < 0 ||
        S_ISDIR(target.st_mode) != ends_with(path, ".d") ||
        boundary_find(boundary, real, ACCESS_WRITE))
        return;
    if (!S_ISLNK(link.st_mode) ||
        (ends_with(real, path_leaf(path)) && !overlaps_any(&stores->paths, real)))
        boundary_grant(boundary, path, ACCESS_SHOWN, "--with ssh-agent");
}

/* What root keeps for all to read, as in the Nix store, is no secret. */
static bool is_secret(const struct stores *stores, const char *real)
{
    struct stat status;

    return !leads_into_any(&stores->public, real) && !leads_into_any(&stores->for_agent, real) &&
           !(stat(real, &status) == 0 && status.st_uid == 0 && (status.st_mode & 0222) == 0 &&
             (status.st_mode & S_IROTH));
}

static void warn_of_exposed(struct stores *stores, const struct strings *exposed)
{
    const char *first = NULL;
    size_t count = 0;

    if (exposed->count)
        list_public(stores);
    for (size_t i = 0; i < exposed->count; i++)
        if (is_secret(stores, exposed->items[i]) && count++ == 0)
            first = exposed->items[i];
    if (count > 0)
        log_warning(NULL,
                    "%zu secret%s may be readable through another hard link: see find / -xdev "
                    "-samefile %s",
                    count, count > 1 ? "s" : "", first);
}

static void warn_of_read_grants(const struct boundary *boundary)
{
    EACH_CAPABILITY (capability, boundary->policy) {
        const struct right *right = capability_right(capability, MECHANISM_READ);
        AUTO_FREE char *real = right ? walk_resolve(right->path) : NULL;
        const struct hidden *hidden = real ? boundary_find_hidden(boundary, real) : NULL;
        AUTO_FREE char *fix = hidden ? xformat("pass --show %s instead", right->path) : NULL;

        if (hidden)
            log_warning(hidden->is_store ? fix : NULL, "%s has no effect: %s is hidden",
                        capability->text, hidden->path);
    }
}

void stores_hide(const struct plan *plan, struct boundary *boundary)
{
    const struct settings *settings = plan->settings;
    struct stores stores = { 0 };
    struct stat status;

    find_stores(&stores, env_get(&plan->env, "HOME"), boundary->identity.uid);
    for (size_t i = 0; i < settings->show.count; i++)
        show_asked(boundary, &stores, settings->show.items[i]);
    if (settings->with_agent)
        list_public(&stores);
    for (size_t i = 0; i < stores.for_agent.count; i++)
        show_for_agent(boundary, &stores, stores.for_agent.items[i]);

    /* A store that is switched off by a link to /dev/null holds nothing. */
    for (size_t i = 0; i < stores.paths.count; i++)
        if (stat(stores.paths.items[i], &status) < 0 || !S_ISCHR(status.st_mode))
            hide_plan(boundary, stores.paths.items[i], HIDE_CREDENTIALS);
    warn_of_exposed(&stores, &boundary->exposed);
    warn_of_read_grants(boundary);
    strings_free(&stores.homes);
    strings_free(&stores.paths);
    strings_free(&stores.public);
    strings_free(&stores.for_agent);
}
