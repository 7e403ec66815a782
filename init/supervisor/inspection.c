#include "init/supervisor/inspection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/confine/changes.h"
#include "init/confine/git_advice.h"
#include "init/confine/observer.h"
#include "init/confine/protect.h"
#include "init/confine/review.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/linkless.h"
#include "init/os/memory.h"
#include "policy/util/file.h"

struct job {
    const struct boundary *boundary;
    struct timespec since;
    int inventory, lines;
};

static int record(const struct job *job)
{
    const struct strings *writable = &job->boundary->writable;
    AUTO_STRINGS struct strings roots = { 0 };
    struct stat status;

    for (size_t i = 0; i < writable->count; i++)
        if (lstat(writable->items[i], &status) == 0 && S_ISREG(status.st_mode))
            strings_add(&roots, writable->items[i]);
    protect_list_projects(&roots, job->boundary);
    return changes_record(job->inventory, &roots);
}

static int compare(const struct job *job)
{
    return changes_report(job->lines, job->inventory, job->boundary->policy->name);
}

static int review(const struct job *job)
{
    CLEANUP(review_free) struct review found = { .since = job->since };

    review_protected(&found, &job->boundary->protection);
    review_projects(&found, &job->boundary->protection);
    review_log(&found, job->boundary->policy->name);
    return 0;
}

/* Returns 0 or a negative errno. */
static int in_child(int (*work)(const struct job *), const struct job *job)
{
    pid_t pid = fork();
    int status;

    if (pid == 0) {
        log_forked();
        refuse_then(NULL);
        int r = observer_confine(job->boundary, false);
        if (r == 0)
            r = work(job);
        log_drain();
        _exit(-r);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}

static void open_list(struct inspection *inspection, const struct runtime *runtime)
{
    struct trust trust = boundary_trust(&runtime->instances->boundary);

    inspection->list = walk_open_output(runtime->plan->settings->changes_path, 0, &trust,
                                        "the list of changes", &inspection->list_path);
    must(ftruncate(inspection->list, 0), "empty the list of changes");
    inspection->inventories = xalloc(runtime->plan->app_count * sizeof(int));
    for (size_t i = 0; i < runtime->plan->app_count; i++) {
        struct job job = { .boundary = &runtime->instances[i].boundary };

        job.inventory = must_succeed(memory_file("inventory", "", 0), "make a memory file");
        must_succeed(in_child(record, &job), "list the files in the write grants");
        inspection->inventories[i] = job.inventory;
    }
}

void inspection_begin(struct inspection *inspection, const struct runtime *runtime)
{
    if (runtime->plan->settings->changes_path)
        open_list(inspection, runtime);
    for (size_t i = 0; i < runtime->plan->app_count && runtime->plan->kind != RUN_EXEC; i++)
        git_advice_print(&runtime->instances[i].boundary, &runtime->instances[i].env);
    EACH_INSTANCE (instance, runtime)
        if (review_applies(&instance->boundary.protection))
            inspection->since = review_start(&instance->boundary.protection);
}

/* In a write grant, an app may have put something else in the file's place. */
static int reopen_list(const struct inspection *inspection)
{
    AUTO_CLOSE int folder = linkless_open_parent(inspection->list_path);
    const char *name = path_leaf(inspection->list_path);
    struct stat ours, there;

    if (folder < 0)
        return folder;
    if (fstat(inspection->list, &ours) == 0 &&
        fstatat(folder, name, &there, AT_SYMLINK_NOFOLLOW) == 0 && ours.st_dev == there.st_dev &&
        ours.st_ino == there.st_ino && ours.st_nlink == 1)
        return ftruncate(inspection->list, 0) < 0 ? -errno : inspection->list;
    unlinkat(folder, name, 0);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

static int write_list(const struct inspection *inspection, const struct runtime *runtime)
{
    AUTO_CLOSE int lines = memory_file("changes", "", 0);
    AUTO_TEXT struct text all = { 0 };
    int r = lines;

    for (size_t i = 0; i < runtime->plan->app_count && r >= 0; i++)
        r = in_child(compare, &(struct job){ &runtime->instances[i].boundary, inspection->since,
                                             inspection->inventories[i], lines });
    if (r >= 0)
        r = lseek(lines, 0, SEEK_SET) < 0 ? -errno : fd_read_all(lines, SIZE_MAX, &all);
    int list = r < 0 ? r : reopen_list(inspection);
    return list < 0 ? list : fd_write_all(list, text_string(&all), all.length);
}

/* Where init binds an app's sockets, its file guard does not see them. */
static bool may_have_planted(const struct child *child)
{
    return !child->file_guard.found_nothing || child->emulator.sockets.bound.count > 0;
}

void inspection_end(const struct inspection *inspection, const struct supervisor *supervisor)
{
    const struct runtime *runtime = supervisor->runtime;

    log_drain();
    for (size_t i = 0; i < runtime->plan->app_count; i++) {
        struct job job = { .boundary = &runtime->instances[i].boundary,
                           .since = inspection->since };

        if (review_applies(&job.boundary->protection) &&
            may_have_planted(&supervisor->children[i]) && in_child(review, &job) < 0)
            log_warning("look for new .git folders yourself",
                        "cannot check what the run left in its write grants");
    }
    int r = inspection->inventories ? write_list(inspection, runtime) : 0;
    if (r < 0)
        refuse("put it outside the write grants, on a disk with room",
               "cannot write the list of changes %s: %s", inspection->list_path, strerror(-r));
}
