#include "init/confine/git_advice.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/confine/observer.h"
#include "init/confine/programs.h"
#include "init/log/log.h"
#include "init/os/env.h"
#include "policy/util/file.h"

#define PATIENCE_MS 2000
#define INDEX_MAX   (64 * FILE_SIZE_MAX)

/* How `git ls-files -t` marks a file. */
#define TRACKED   'H'
#define UNTRACKED '?'

static bool is_in_work_tree(const char *folder)
{
    AUTO_FREE char *mark = path_join(folder, ".git"), *parent = path_parent(folder);

    return access(mark, F_OK) == 0 || (!streq(folder, "/") && is_in_work_tree(parent));
}

static bool is_in_gitignore(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, ".gitignore");
    AUTO_STRINGS struct strings lines = { 0 };
    AUTO_TEXT struct text file = { 0 };
    bool is_ignored = false;

    if (file_read(path, FILE_SIZE_MAX, &file) == 0)
        strings_split(&lines, text_string(&file), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        bool negates = lines.items[i][0] == '!';
        const char *pattern = lines.items[i] + negates;

        if (negates && strpbrk(pattern, "?[\\ \r"))
            is_ignored = false;
        else if (pattern[0] != '#' && glob_match(pattern + (pattern[0] == '/'), name))
            is_ignored = !negates;
    }
    return is_ignored;
}

static bool has_bytes(const struct text *text, const char *bytes, size_t length)
{
    return memmem(text_string(text), text->length, bytes, length);
}

/* An index of version 2 or 3 spells each path out, unless it links to a shared one. */
static bool may_be_in_index(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, ".git/index"), *inside = xformat("%s/", name);
    AUTO_TEXT struct text index = { 0 };

    if (file_read(path, INDEX_MAX, &index) < 0 || index.length < 8 ||
        (memcmp(index.data, "DIRC\0\0\0\2", 8) != 0 && memcmp(index.data, "DIRC\0\0\0\3", 8) != 0))
        return true;
    return has_bytes(&index, name, strlen(name) + 1) || has_bytes(&index, inside, strlen(inside)) ||
           has_bytes(&index, "link\0\0", 6);
}

/* Git takes longer than all the rest of a start, so it is not asked about the usual case. */
static bool is_plainly_ignored(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);

    return is_in_gitignore(folder, path_leaf(path)) && !may_be_in_index(folder, path_leaf(path));
}

static bool is_of_interest(const struct boundary *boundary, const struct hidden *hidden)
{
    return hidden->witness && boundary_find(boundary, hidden->path, ACCESS_WRITE);
}

/* Git gets only the variables by which it finds the user's list of ignored files. */
static void become_git(const struct boundary *boundary, const struct strings *command,
                       const struct strings *app_env, int out)
{
    static const char *const names[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
                                         "GIT_CONFIG_SYSTEM" };
    struct strings env = { 0 };

    strings_add(&env, "LC_ALL=C");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (env_get(app_env, names[i]))
            env_set(&env, names[i], "%s", env_get(app_env, names[i]));
    if (dup2(out, STDOUT_FILENO) >= 0 && close(STDIN_FILENO) == 0 && close(STDERR_FILENO) == 0 &&
        observer_confine(boundary, true) == 0)
        execve(command->items[0], command->items, env.items);
}

static void run(struct text *out, const struct boundary *boundary, const struct strings *command,
                const struct strings *env)
{
    char bytes[4096];
    int ends[2];
    ssize_t n;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        become_git(boundary, command, env, ends[1]);
        _exit(1);
    }
    close(ends[1]);
    while (out->length < FILE_SIZE_MAX &&
           poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, PATIENCE_MS) > 0 &&
           (n = read(ends[0], bytes, sizeof(bytes))) > 0)
        text_add(out, bytes, (size_t)n);
    close(ends[0]);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
}

/* Whether the listing has that mark on the entry `name`, or on something in it. */
static bool is_listed(const struct text *listing, char mark, const char *name)
{
    for (size_t at = 0; at < listing->length; at += strlen(listing->data + at) + 1) {
        const char *line = listing->data + at;

        if (line[0] == mark && line[1] && path_within(line + 2, name))
            return true;
    }
    return false;
}

static void advise(const struct text *listing, const char *folder, const char *name)
{
    AUTO_FREE char *place = shell_quote(folder), *word = shell_quote(name), *fix = NULL;
    const char *state = "git tracks it";

    if (is_listed(listing, TRACKED, name)) {
        fix = xformat("cd %s && git ls-files -z %s | git update-index -z --skip-worktree --stdin",
                      place, word);
    } else if (is_listed(listing, UNTRACKED, name)) {
        state = "git does not ignore it";
        fix =
            xformat("cd %s && echo %s >>\"$(git rev-parse --git-path info/exclude)\"", place, word);
    }
    if (fix)
        log_warning(fix, "%s/%s is hidden, but %s, so git add -A and git stash can fail", folder,
                    name, state);
}

static void advise_on_folder(const struct boundary *boundary, const char *folder,
                             const struct strings *env)
{
    AUTO_FREE char *git = program_find(boundary, "git", env_get(env, "PATH"));
    AUTO_FREE char *real = git ? walk_resolve(git) : NULL;
    AUTO_STRINGS struct strings command = { 0 };
    AUTO_TEXT struct text listing = { 0 };

    if (!real || boundary_find(boundary, git, ACCESS_WRITE) ||
        boundary_find(boundary, real, ACCESS_WRITE))
        return;
    strings_add(&command, real);
    strings_add(&command, "-C");
    strings_add(&command, folder);
    strings_split(&command,
                  "--literal-pathspecs -c core.fsmonitor=false ls-files -z -t --cached --others "
                  "--exclude-standard --",
                  " ");
    size_t first = command.count;
    for (size_t i = 0; i < boundary->hidden_count; i++) {
        AUTO_FREE char *parent = path_parent(boundary->hidden[i].path);

        if (streq(parent, folder) && is_of_interest(boundary, &boundary->hidden[i]))
            strings_add(&command, path_leaf(boundary->hidden[i].path));
    }
    run(&listing, boundary, &command, env);
    for (size_t i = first; i < command.count; i++)
        advise(&listing, folder, command.items[i]);
}

void git_advice_print(const struct boundary *boundary, const struct strings *env)
{
    AUTO_STRINGS struct strings folders = { 0 };

    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (is_of_interest(boundary, &boundary->hidden[i]) &&
            !is_plainly_ignored(boundary->hidden[i].path))
            strings_adopt(&folders, path_parent(boundary->hidden[i].path));
    strings_sort_unique(&folders);
    for (size_t i = 0; i < folders.count; i++)
        if (is_in_work_tree(folders.items[i]))
            advise_on_folder(boundary, folders.items[i], env);
}
