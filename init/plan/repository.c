#include "init/plan/repository.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/util/file.h"

#define BLANKS " \t"

/* NULL if it leads nowhere. */
static char *resolve(const char *folder, const char *path)
{
    AUTO_FREE char *joined = path_join(folder, path);

    return realpath(joined, NULL);
}

static bool has(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct stat status;

    return lstat(path, &status) == 0;
}

static bool is_repository(const char *folder)
{
    struct stat status;

    return stat(folder, &status) == 0 && status.st_uid == geteuid() && has(folder, "HEAD") &&
           has(folder, "objects") && has(folder, "refs");
}

static void read_lines(struct strings *out, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_TEXT struct text contents = { 0 };

    if (file_read(path, FILE_SIZE_MAX, &contents) == 0)
        strings_split(out, text_string(&contents), "\r\n");
}

/* The path that follows `prefix` in a file of one line, or NULL. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
    AUTO_STRINGS struct strings lines = { 0 };

    read_lines(&lines, folder, name);
    if (lines.count != 1 || !starts_with(lines.items[0], prefix))
        return NULL;
    return xstrdup(lines.items[0] + strlen(prefix));
}

static bool leads_to(const char *folder, const char *path, const char *real)
{
    AUTO_FREE char *target = resolve(folder, path);

    return target && streq(target, real);
}

/* A linked worktree's entry is REPOSITORY/worktrees/NAME. Its commondir file is not asked. */
static char *repository_of_worktree(const char *entry, const char *tree)
{
    AUTO_FREE char *named = read_pointer(entry, "gitdir", ""), *list = path_parent(entry);

    if (!named || !streq(path_leaf(named), ".git") || !streq(path_leaf(list), "worktrees"))
        return NULL;
    AUTO_FREE char *named_tree = path_parent(named);
    return leads_to(entry, named_tree, tree) ? path_parent(list) : NULL;
}

/* A submodule's has core.worktree, in the form that git writes. */
static bool config_names(const char *metadata, const char *tree)
{
    AUTO_STRINGS struct strings lines = { 0 };

    read_lines(&lines, metadata, "config");
    read_lines(&lines, metadata, "config.worktree");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], BLANKS);

        if (starts_with(line, "worktree = ") &&
            leads_to(metadata, line + strlen("worktree = "), tree))
            return true;
    }
    return false;
}

static void follow_pointer(struct repository *found)
{
    AUTO_FREE char *pointer = read_pointer(found->tree, ".git", "gitdir: ");

    found->metadata = resolve(found->tree, pointer ? pointer : ".git");

    /* What lies in the tree could have been written to say anything. */
    if (!found->metadata || path_within(found->metadata, found->tree))
        return;
    char *common = repository_of_worktree(found->metadata, found->tree);
    found->is_vouched = common || config_names(found->metadata, found->tree);
    if (common) {
        free(found->metadata);
        found->metadata = common;
    }
}

struct repository repository_find(const char *folder, const char *home)
{
    AUTO_FREE char *real_home = home ? realpath(home, NULL) : NULL;
    struct repository found = { .tree = xstrdup(folder) };
    struct stat status;

    while (!has(found.tree, ".git")) {
        char *parent = path_parent(found.tree);

        free(found.tree);
        found.tree = parent;
        if (path_within(real_home ? real_home : "/", parent)) {
            repository_free(&found);
            return found;
        }
    }
    AUTO_FREE char *entry = path_join(found.tree, ".git");
    if (lstat(entry, &status) == 0 && S_ISDIR(status.st_mode)) {
        found.metadata = xstrdup(entry);
        found.is_vouched = true;
    } else {
        follow_pointer(&found);
    }
    found.is_vouched = found.is_vouched && is_repository(found.metadata);
    return found;
}

void repository_free(struct repository *repository)
{
    free(repository->tree);
    free(repository->metadata);
    *repository = (struct repository){ 0 };
}
