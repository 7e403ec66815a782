#include "init/confine/review.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "init/confine/repository.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/os/linkless.h"
#include "policy/protect_sets.h"
#include "policy/util/file.h"

#define SECONDS_MAX  20
#define FINDINGS_MAX 10000
#define LINES_A_KIND 10

static const struct {
    const char *name, *words, *fix;
} kinds[] = {
    [FOUND_REPOSITORY] = { "repository",
                           "is a git repository whose settings or hooks the run made or changed",
                           "read its config and hooks before you run git in or above it" },
    [FOUND_MOVED_REPOSITORY] = { "moved-repository",
                                 "is an unprotected git repository that the run may have moved "
                                 "there",
                                 "if it is new there, read its config and hooks before you run "
                                 "git" },
    [FOUND_GIT_SCRIPT] = { "rebase", "is an unfinished rebase, which can run commands",
                           "read it before git rebase --continue" },
    [FOUND_TOOL_SETTING] = { "setting", "was made or changed, and a tool may run or obey it",
                             "read it before you open that folder with an editor, shell or agent" },
    [FOUND_MODE] = { "mode", "is protected, but its permissions were changed, or you edited it",
                     "check with ls -l that it can be run if, and only if, it should" },
    [FOUND_SOCKET] = { "socket", "is a socket that has taken a protected name", "remove it" },
    [FOUND_SHUT] = { "unreadable", "could not be checked for what the run left there",
                     "look into it yourself" },
    [FOUND_TOO_MUCH] = { "unfinished", "holds too much to check for what the run left there",
                         "look for new .git folders yourself" },
};

struct search {
    struct review *review;
    const struct protection *protection;
    const char *project;
    bool minds_git;
    time_t deadline;
    bool found; /* by on_change() */
};

struct timespec review_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

static bool is_since(const struct review *review, struct timespec time)
{
    /* Some file systems keep whole seconds. */
    if (time.tv_sec != review->since.tv_sec || time.tv_nsec == 0)
        return time.tv_sec >= review->since.tv_sec;
    return time.tv_nsec >= review->since.tv_nsec;
}

static void add(struct review *review, enum finding_kind kind, const char *path)
{
    for (size_t i = 0; i < review->count; i++)
        if (review->findings[i].kind == kind && streq(review->findings[i].path, path))
            return;
    *APPEND(review->findings, review->count) = (struct finding){ kind, xstrdup(path) };
}

static const struct protect_set *reviewed_set(const struct protection *protection, size_t index)
{
    const struct protect_set *set = protect_set_find(protection->sets.items[index]);

    return set && set->is_run_later ? set : NULL;
}

bool review_applies(const struct protection *protection)
{
    for (size_t i = 0; i < protection->sets.count; i++)
        if (reviewed_set(protection, i))
            return true;
    return false;
}

static bool is_tool_setting(const struct protection *protection, const char *name)
{
    for (size_t i = 0; i < protection->sets.count; i++) {
        const struct protect_set *set = reviewed_set(protection, i);

        if (set && name_matches_any(set->entries, name))
            return true;
    }
    return false;
}

static const char *const git_marks[] = { ".git", "HEAD", "git-rebase-todo", NULL };

bool review_minds(const struct protection *protection, const char *name)
{
    return name_matches_any(git_marks, name) || name_matches_any(git_folder_routes, name) ||
           is_tool_setting(protection, name);
}

static bool examine(const struct visit *visit, struct stat *status)
{
    return fstatat(visit->folder, visit->name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Of the path, or else of the nearest folder above it that can be examined. */
static bool has_new_ctime(const struct review *review, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat status;

    if (lstat(path, &status) == 0)
        return is_since(review, status.st_ctim);
    return streq(path, "/") || has_new_ctime(review, parent);
}

/* Landlock has no right for chmod, nor for setting the times by which we might tell it from an edit
 * of the user's. */
static enum visit_next on_protected(const struct visit *visit, void *context)
{
    struct review *review = context;
    AUTO_FREE char *parent = path_parent(visit->path);

    if (has_new_ctime(review, visit->path))
        add(review, visit->error ? FOUND_SHUT : FOUND_MODE, visit->error ? parent : visit->path);
    return review->count < FINDINGS_MAX ? VISIT_ENTER : VISIT_STOP;
}

void review_protected(struct review *review, const struct protection *protection)
{
    for (size_t i = 0; i < protection->rule_count; i++)
        if (!protection->rules[i].is_pattern && !protection->rules[i].hides)
            linkless_visit(protection->rules[i].path, on_protected, review);
}

static enum visit_next on_change(const struct visit *visit, void *context)
{
    struct search *search = context;
    struct stat status;

    if (protection_place(search->protection, visit->path).write.rule)
        return VISIT_SKIP;
    search->found = examine(visit, &status) && is_since(search->review, status.st_ctim);
    return search->found ? VISIT_STOP : VISIT_ENTER;
}

/* Whether anything unprotected at or below the path is new or changed. */
static bool has_changed(struct search *search, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);

    search->found = false;
    linkless_visit(path, on_change, search);
    return search->found;
}

/* A rename stamps only what is renamed. A new entry stamps its folder too, so this is no proof. */
static bool may_have_moved(const struct search *search, const char *path)
{
    struct bearing write = protection_place(search->protection, path).write;
    AUTO_FREE char *parent = path_parent(path);

    if (write.rule || write.below || streq(path, search->project))
        return false;
    return has_new_ctime(search->review, path) || may_have_moved(search, parent);
}

/* `path` is a git folder, or a file that points to one. */
static void check_repository(struct search *search, const char *path, bool is_folder)
{
    bool is_changed = !is_folder && has_changed(search, "/", path);

    for (const char *const *name = git_folder_routes; is_folder && *name; name++)
        is_changed = is_changed || has_changed(search, path, *name);
    if (is_changed || may_have_moved(search, path))
        add(search->review, is_changed ? FOUND_REPOSITORY : FOUND_MOVED_REPOSITORY, path);
}

static void check_git_mark(struct search *search, const struct visit *visit)
{
    AUTO_FREE char *folder = path_parent(visit->path);

    if (name_matches("HEAD", visit->name)) {
        if (is_git_folder(visit->folder, "."))
            check_repository(search, folder, true);
    } else if (!name_matches(".git", visit->name)) {
        if (has_changed(search, folder, visit->name))
            add(search->review, FOUND_GIT_SCRIPT, visit->path);
    } else {
        check_repository(search, visit->path, S_ISDIR(visit->type));
    }
}

/* Packages often come with their authors' settings, and nobody opens an editor there. */
static bool is_in_package(const char *path)
{
    return strstr(path, "/node_modules/") || strstr(path, "/site-packages/");
}

static enum visit_next on_entry(const struct visit *visit, void *context)
{
    struct search *search = context;
    struct stat status;

    if (search->review->count >= FINDINGS_MAX || review_now().tv_sec > search->deadline) {
        add(search->review, FOUND_TOO_MUCH, search->project);
        return VISIT_STOP;
    }
    if (visit->error) {
        if (visit->error != EACCES || has_new_ctime(search->review, visit->path) ||
            may_have_moved(search, visit->path))
            add(search->review, FOUND_SHUT, visit->path);
        return VISIT_SKIP;
    }
    if (S_ISSOCK(visit->type) && protection_place(search->protection, visit->path).write.rule &&
        examine(visit, &status) && is_since(search->review, status.st_ctim))
        add(search->review, FOUND_SOCKET, visit->path);
    else if (search->minds_git && name_matches_any(git_marks, visit->name))
        check_git_mark(search, visit);
    else if (!is_in_package(visit->path) && is_tool_setting(search->protection, visit->name) &&
             has_changed(search, "/", visit->path))
        add(search->review, FOUND_TOOL_SETTING, visit->path);
    return ends_with(visit->path, "/.git/objects") ? VISIT_SKIP : VISIT_ENTER;
}

struct timespec review_start(const struct protection *protection)
{
    CLEANUP(review_free) struct review review = { .since = review_now() };

    review_protected(&review, protection);
    while (review.count && review_now().tv_nsec == review.since.tv_nsec)
        nanosleep(&(struct timespec){ .tv_nsec = 500000 }, NULL);
    return review_now();
}

void review_projects(struct review *review, const struct protection *protection)
{
    struct search search = { review, protection, .deadline = review_now().tv_sec + SECONDS_MAX };

    for (size_t i = 0; i < protection->sets.count; i++) {
        const struct protect_set *set = reviewed_set(protection, i);

        search.minds_git |= set && set->covers_repositories;
    }
    for (size_t i = 0; i < protection->projects.count; i++) {
        search.project = protection->projects.items[i];
        linkless_visit(search.project, on_entry, &search);
    }
}

static void log_kind(const struct review *review, enum finding_kind kind, const char *app)
{
    size_t count = 0;

    for (const struct finding *finding = review->findings;
         finding < review->findings + review->count; finding++) {
        struct event event;

        if (finding->kind != kind)
            continue;
        if (++count <= LINES_A_KIND)
            log_warning(kinds[kind].fix, "%s %s", finding->path, kinds[kind].words);
        struct json *json = audit_begin(&event, "path_needs_review", app);
        json_string(json, "kind", kinds[kind].name);
        json_string(json, "path", finding->path);
        audit_end(&event);
    }
    if (count > LINES_A_KIND)
        log_warning("--audit-log FILE gets each of them", "and %zu more of that kind",
                    count - LINES_A_KIND);
}

void review_log(const struct review *review, const char *app)
{
    for (enum finding_kind kind = 0; kind < COUNT_OF(kinds); kind++)
        log_kind(review, kind, app);
}

void review_free(struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        free(review->findings[i].path);
    free(review->findings);
}
