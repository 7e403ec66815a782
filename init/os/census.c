#include "init/os/census.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/util/file.h"

#define PATH_SIZE   64
#define FILTERS_KEY "\nSeccomp_filters:"

static bool read_entry(struct text *out, pid_t pid, const char *name)
{
    char path[PATH_SIZE];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    text_cut(out, 0);
    return fd >= 0 && fd_read_all(fd, FILE_SIZE_MAX, out) == 0 && out->length > 0;
}

/* Each key begins with a newline, which the kernel escapes in a name, so none can be faked. */
static uint64_t field(const struct text *table, const char *key, int base)
{
    const char *line = strstr(text_string(table), key);

    return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

static uint64_t size_field(const struct text *table, const char *key)
{
    return field(table, key, 10) << 10;
}

bool proc_is_own(void)
{
    char self[16] = "";

    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

bool census_is_possible(void)
{
    return proc_is_own() && access("/proc/thread-self/children", R_OK) == 0;
}

static void list_threads(struct strings *out, const struct member *member)
{
    AUTO_FREE char *path = xformat("/proc/%d/task", member->pid);
    DIR *folder = member->threads > 1 ? opendir(path) : NULL;

    if (!folder) {
        strings_adopt(out, xformat("%d", member->pid));
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (made_of(entry->d_name, DIGITS))
            strings_add(out, entry->d_name);
    closedir(folder);
}

static void read_memory(struct member *member, struct text *status)
{
    AUTO_STRINGS struct strings threads = { 0 };

    member->reader = member->pid;
    if (!size_field(status, "\nVmSize:"))
        list_threads(&threads, member);
    for (size_t i = 0; i < threads.count && !size_field(status, "\nVmSize:"); i++) {
        member->reader = (pid_t)strtol(threads.items[i], NULL, 10);
        read_entry(status, member->reader, "status");
    }
    member->span = size_field(status, "\nVmSize:");
    member->file_bytes = size_field(status, "\nRssFile:");
    member->bytes = size_field(status, "\nRssAnon:") + size_field(status, "\nRssShmem:") +
                    size_field(status, "\nVmSwap:");
}

bool census_read(struct member *out, pid_t pid)
{
    AUTO_TEXT struct text status = { 0 };

    if (!read_entry(&status, pid, "status") || !starts_with(status.data, "Name:\t"))
        return false;
    const char *name = status.data + strlen("Name:\t");
    out->pid = pid;
    out->uid = (uid_t)field(&status, "\nUid:", 10);
    out->filters = strstr(status.data, FILTERS_KEY) ? (int)field(&status, FILTERS_KEY, 10) : -1;
    out->threads = (unsigned)field(&status, "\nThreads:", 10);
    out->is_blocked = strstr(status.data, "\nState:\tD");
    snprintf(out->name, sizeof(out->name), "%.*s", (int)strcspn(name, "\n"), name);
    if (field(&status, "\nShdPnd:", 16) >> (SIGKILL - 1) & 1)
        out->bytes = 0; /* It is about to give all back. */
    else
        read_memory(out, &status);
    return true;
}

/* Between vfork() and exec a child shows its parent's memory. The parent is blocked, or has yet to
 * get that far; then all its counts are the child's, whereas fork() copies no mapped file. */
static bool borrows_memory(const struct member *child)
{
    struct member forker = { 0 };

    if (child->span != child->parent_span || !census_read(&forker, child->forker))
        return false;
    return forker.is_blocked ||
           (forker.bytes == child->bytes && forker.file_bytes == child->file_bytes);
}

static void add_children(struct census *census, struct member parent, bool (*is_exempt)(pid_t))
{
    AUTO_STRINGS struct strings threads = { 0 };
    AUTO_TEXT struct text list = { 0 };

    list_threads(&threads, &parent);
    for (size_t i = 0; i < threads.count; i++) {
        AUTO_FREE char *name = xformat("task/%s/children", threads.items[i]);
        struct member child = { .root = parent.root,
                                .forker = (pid_t)strtol(threads.items[i], NULL, 10),
                                .parent_span = parent.span };
        pid_t pid;

        if (!read_entry(&list, parent.pid, name))
            continue;
        for (char *next = list.data; (pid = (pid_t)strtol(next, &next, 10)) > 0;) {
            if ((is_exempt && is_exempt(pid)) || !census_read(&child, pid))
                continue;
            if (borrows_memory(&child))
                child.bytes = 0;
            *APPEND(census->members, census->count) = child;
        }
    }
}

void census_take(struct census *census, pid_t root, bool (*is_exempt)(pid_t))
{
    struct member top = { .root = root };
    size_t next = census->count;

    if (census_read(&top, root))
        add_children(census, top, is_exempt);
    for (; next < census->count; next++)
        add_children(census, census->members[next], NULL);
}

void census_apportion(struct member *member)
{
    AUTO_TEXT struct text sums = { 0 };
    struct member now = { 0 };

    if (!member->bytes)
        return;
    if (read_entry(&sums, member->reader, "smaps_rollup") && strstr(sums.data, "\nPss_Anon:"))
        member->bytes = size_field(&sums, "\nPss_Anon:") + size_field(&sums, "\nPss_Shmem:") +
                        size_field(&sums, "\nSwapPss:");
    else /* It may have ended, and left its share to the others. */
        member->bytes = census_read(&now, member->pid) ? now.bytes : 0;
}

/* Pids are handed out in turn, so one is not reused in the moment between the look and the kill. */
bool census_kill(const struct member *member)
{
    struct member now = { 0 };

    return census_read(&now, member->pid) && now.uid == member->uid && now.bytes > 0 &&
           kill(member->pid, SIGKILL) == 0;
}
