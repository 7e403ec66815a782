#include "init/confine/repository.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "init/confine/resolve.h"
#include "init/os/env.h"
#include "policy/git_config.h"
#include "policy/util/file.h"

#define CONFIG_SIZE_MAX (16 * FILE_SIZE_MAX)
#define INCLUDES_MAX    100 /* A file may include itself, and more than once. */
#define SHELF_DEPTH_MAX 32

const char *const git_folder_routes[] = { "config", "config.worktree", "hooks", "commondir", NULL };

/* What one repository's settings say, with all that they include. */
struct settings {
    struct git_routes *routes;
    const char *file; /* being read */
    unsigned file_count;
    struct strings hooks;
    struct strings work_trees;
};

static void add_work_tree(struct git_routes *routes, const char *tree);
static void add_git_folder(struct git_routes *routes, const char *folder, const char *tree);

static struct git_route *add_route(struct git_routes *routes, const char *folder, const char *name)
{
    struct git_route *route = APPEND(routes->items, routes->count);

    route->path = path_join(folder, name);
    return route;
}

static bool mark_visited(struct git_routes *routes, const char *kind, const char *real)
{
    AUTO_FREE char *entry = xformat("%s %s", kind, real);

    if (strings_has(&routes->seen, entry))
        return false;
    strings_add(&routes->seen, entry);
    return true;
}

static void note_failure(struct git_routes *routes, const char *path, int error)
{
    if (error != ENOENT && error != ENOTDIR && error != EINVAL && error != ELOOP &&
        error != ENAMETOOLONG)
        strings_add(&routes->unreadable, path);
}

/* S_IFDIR or the like, of what the name leads to; 0 for nothing. */
static mode_t type_of(struct git_routes *routes, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct stat status;

    if (stat(path, &status) == 0)
        return status.st_mode & S_IFMT;
    note_failure(routes, path, errno);
    return 0;
}

static bool read_file(struct git_routes *routes, const char *path, struct text *out)
{
    int r = file_read(path, CONFIG_SIZE_MAX, out);

    if (r < 0)
        note_failure(routes, path, -r);
    return r >= 0;
}

/* The path in a file such as .git or commondir, or NULL. The caller frees it. */
static char *read_pointer(struct git_routes *routes, const char *folder, const char *name,
                          const char *prefix)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_TEXT struct text line = { 0 };

    if (!read_file(routes, path, &line) || !starts_with(text_string(&line), prefix))
        return NULL;
    while (line.length && strchr("\r\n", line.data[line.length - 1]))
        text_cut(&line, line.length - 1);
    return path_join(folder, text_string(&line) + strlen(prefix));
}

static void list_folders(struct git_routes *routes, const char *path, struct strings *out)
{
    DIR *folder = opendir(path);

    if (!folder) {
        note_failure(routes, path, errno);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        bool is_folder = entry->d_type == DT_UNKNOWN ? S_ISDIR(type_of(routes, path, entry->d_name))
                                                     : entry->d_type == DT_DIR;

        if (is_folder && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strings_add(out, entry->d_name);
    }
    closedir(folder);
    strings_sort_unique(out);
}

static void read_settings(struct settings *settings, const char *folder, const char *name);

static void on_setting(const char *key, const char *value, void *context)
{
    struct settings *settings = context;
    const char *home = settings->routes->home;
    AUTO_FREE char *folder = path_parent(settings->file);
    AUTO_FREE char *path =
        home && starts_with(value, "~/") ? xformat("%s%s", home, value + 1) : xstrdup(value);

    if (!*value)
        return;
    if (streq(key, "include.path") || streq(key, "includeif.path"))
        read_settings(settings, folder, path);
    else if (streq(key, "core.hookspath") || (streq(key, "core.fsmonitor") && strchr(path, '/')))
        strings_add(&settings->hooks, path);
    else if (streq(key, "core.worktree"))
        strings_add(&settings->work_trees, path);
}

static void read_settings(struct settings *settings, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_TEXT struct text text = { 0 };
    const char *outer = settings->file;

    if (settings->file_count > INCLUDES_MAX)
        return;
    add_route(settings->routes, folder, name);
    if (!read_file(settings->routes, path, &text))
        return;
    settings->file = path;
    settings->file_count++;
    git_config_parse(text_string(&text), on_setting, settings);
    settings->file = outer;
}

static void settings_free(struct settings *settings)
{
    strings_free(&settings->hooks);
    strings_free(&settings->work_trees);
}

static void add_hooks(struct git_routes *routes, const char *folder, const struct strings *hooks)
{
    for (size_t i = 0; i < hooks->count; i++)
        add_route(routes, folder, hooks->items[i]);
}

/* `git submodule update` would adopt metadata that lies ready for it. A submodule's name may have
 * slashes in it, so shelves nest. */
static void add_shelf(struct git_routes *routes, const char *parent, const char *name,
                      unsigned depth)
{
    AUTO_FREE char *shelf = path_join(parent, name);
    AUTO_STRINGS struct strings names = { 0 };

    if (depth < SHELF_DEPTH_MAX)
        list_folders(routes, shelf, &names);
    struct git_route *route = add_route(routes, parent, name);
    route->is_shelf = names.count > 0;
    strings_add_all(&route->known, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry = path_join(shelf, names.items[i]);

        if (S_ISREG(type_of(routes, entry, "config")))
            add_git_folder(routes, entry, NULL);
        else
            add_shelf(routes, shelf, names.items[i], depth + 1);
    }
}

static void add_linked_trees(struct git_routes *routes, const char *folder)
{
    AUTO_FREE char *list = path_join(folder, "worktrees");
    AUTO_STRINGS struct strings names = { 0 };

    list_folders(routes, list, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry = path_join(list, names.items[i]);
        AUTO_FREE char *pointer = read_pointer(routes, entry, "gitdir", "");
        AUTO_FREE char *tree = pointer ? path_parent(pointer) : NULL;

        add_route(routes, entry, "gitdir");
        add_git_folder(routes, entry, NULL);
        if (tree)
            add_work_tree(routes, tree);
    }
}

/* Hooks are looked for in `tree`, the work tree; or in the git folder itself if that is NULL. */
static void add_git_folder(struct git_routes *routes, const char *folder, const char *tree)
{
    AUTO_FREE char *real = walk_resolve(folder);
    AUTO_FREE char *common = read_pointer(routes, real, "commondir", "");
    CLEANUP(settings_free) struct settings settings = { .routes = routes };

    read_settings(&settings, common ? common : folder, "config");
    read_settings(&settings, folder, "config.worktree");
    add_hooks(routes, tree ? tree : real, &settings.hooks);
    if (!mark_visited(routes, "git", real))
        return;
    for (const char *const *name = git_folder_routes; *name; name++)
        add_route(routes, folder, *name);
    add_shelf(routes, real, "modules", 0);
    if (common)
        add_git_folder(routes, common, NULL);
    else
        add_linked_trees(routes, real);
    for (size_t i = 0; !common && i < settings.work_trees.count; i++) {
        AUTO_FREE char *other = path_join(real, settings.work_trees.items[i]);

        add_work_tree(routes, other);
    }
}

static void on_submodule(const char *key, const char *value, void *context)
{
    if (streq(key, "submodule.path") && value[0] != '/' && !strstr(value, ".."))
        strings_add(context, value);
}

/* One that is not checked out is left alone, so that a branch without it can be. */
static void add_submodules(struct git_routes *routes, const char *tree)
{
    AUTO_FREE char *path = path_join(tree, ".gitmodules");
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_TEXT struct text text = { 0 };

    if (read_file(routes, path, &text))
        git_config_parse(text_string(&text), on_submodule, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *submodule = path_join(tree, names.items[i]);

        add_work_tree(routes, submodule);
    }
}

/* Does nothing if it is none. */
static void add_work_tree(struct git_routes *routes, const char *tree)
{
    mode_t type = type_of(routes, tree, ".git");

    if (!type)
        return;
    AUTO_FREE char *real = walk_resolve(tree);
    if (!mark_visited(routes, "tree", real))
        return;
    AUTO_FREE char *folder =
        S_ISDIR(type) ? path_join(real, ".git") : read_pointer(routes, real, ".git", "gitdir: ");
    if (!S_ISDIR(type))
        add_route(routes, real, ".git");

    /* With .git spoilt, a HEAD here would make git take the work tree for a bare repository. */
    add_route(routes, real, "HEAD");
    add_hooks(routes, real, &routes->user_hooks);
    if (folder)
        add_git_folder(routes, folder, real);
    add_submodules(routes, real);
}

void git_routes_of_user(struct git_routes *routes, const struct strings *env)
{
    CLEANUP(settings_free) struct settings settings = { .routes = routes };
    const char *home = env_get(env, "HOME"), *xdg = env_get(env, "XDG_CONFIG_HOME");
    static const char *const named[] = { "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL" };

    /* All are read, since the next user of git may have other variables. */
    routes->home = home ? xstrdup(home) : NULL;
    read_settings(&settings, "/etc", "gitconfig");
    if (home) {
        read_settings(&settings, home, ".config/git/config");
        read_settings(&settings, home, ".gitconfig");
    }
    if (xdg)
        read_settings(&settings, xdg, "git/config");
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (env_get(env, named[i]))
            read_settings(&settings, "/", env_get(env, named[i]));
    strings_add_all(&routes->user_hooks, &settings.hooks);
}

static bool holds(int parent, const char *name, const char *entry)
{
    AUTO_FREE char *path = path_join(name, entry);
    struct stat status;

    return fstatat(parent, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_git_folder(int parent, const char *name)
{
    /* An app can remove HEAD in one run and put it back in the next. */
    if (ends_with(name, ".git") && holds(parent, name, "config"))
        return true;
    return holds(parent, name, "HEAD") &&
           (holds(parent, name, "objects") || holds(parent, name, "commondir"));
}

static void add_enclosing_tree(struct git_routes *routes, const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);

    if (type_of(routes, folder, ".git"))
        add_work_tree(routes, folder);
    else if (!streq(folder, "/"))
        add_enclosing_tree(routes, parent);
}

void git_routes_of_folder(struct git_routes *routes, const char *folder)
{
    AUTO_STRINGS struct strings names = { 0 };

    if (!type_of(routes, folder, ".git"))
        add_route(routes, folder, ".git");
    add_enclosing_tree(routes, folder);
    if (is_git_folder(AT_FDCWD, folder)) {
        add_git_folder(routes, folder, NULL);
        return;
    }
    add_route(routes, folder, "HEAD");
    list_folders(routes, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *project = path_join(folder, names.items[i]);

        add_work_tree(routes, project);
    }
}

void git_routes_free(struct git_routes *routes)
{
    for (size_t i = 0; i < routes->count; i++) {
        free(routes->items[i].path);
        strings_free(&routes->items[i].known);
    }
    free(routes->items);
    free(routes->home);
    strings_free(&routes->unreadable);
    strings_free(&routes->user_hooks);
    strings_free(&routes->seen);
}
