#include "init/supervisor/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/os/census.h"
#include "policy/util/file.h"
#include "policy/util/lists.h"

#define DEPTH_MAX   4096
#define KILL_ROUNDS 5000

struct process {
    pid_t parent;
    uid_t uid;
};

static bool read_process(int folder, struct process *out)
{
    AUTO_CLOSE int fd = openat(folder, "status", O_RDONLY | O_CLOEXEC);
    char status[512] = "";

    if (fd < 0 || read(fd, status, sizeof(status) - 1) <= 0)
        return false;

    /* The kernel escapes line breaks in the name, so these cannot be faked. */
    const char *parent = strstr(status, "\nPPid:"), *uid = strstr(status, "\nUid:");
    if (!parent || !uid)
        return false;
    out->parent = (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10);
    out->uid = (uid_t)strtoul(uid + strlen("\nUid:"), NULL, 10);
    return true;
}

static int open_process(int proc, pid_t pid)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", pid);
    return openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* An ancestor that exits meanwhile hands its children to us, so the climb then starts over. */
static bool descends_from_us(int proc, int folder, struct process process)
{
    pid_t self = getpid();

    for (int depth = 0; depth < DEPTH_MAX && process.parent > 1 && process.parent != self;
         depth++) {
        AUTO_CLOSE int parent = open_process(proc, process.parent);

        if (!read_process(parent, &process) && !read_process(folder, &process))
            return false;
    }
    return process.parent == self;
}

/* Signals go through the open folder, so a pid that was reused cannot be hit. */
static void send_through(int folder, int signal)
{
    syscall(SYS_pidfd_send_signal, folder, signal, NULL, 0);
    if (signal == SIGTERM)
        syscall(SYS_pidfd_send_signal, folder, SIGCONT, NULL, 0);
}

static bool read_children(struct text *out, const char *pid)
{
    AUTO_FREE char *tasks = xformat("/proc/%s/task", pid),
                   *path = xformat("%s/%s/children", tasks, pid);
    struct stat status;

    /* Each thread has children of its own, and adds a link to the folder. */
    return stat(tasks, &status) == 0 && status.st_nlink == 3 &&
           file_read(path, FILE_SIZE_MAX, out) == 0;
}

/* Usually all that is left are our helpers, and then the machine's other processes need no look. */
static bool list_if_no_grandchildren(struct strings *out)
{
    AUTO_FREE char *self = xformat("%d", getpid());
    AUTO_TEXT struct text before = { 0 }, after = { 0 }, below = { 0 };
    AUTO_STRINGS struct strings children = { 0 };

    if (getpid() == 1 || !read_children(&before, self))
        return false;
    strings_split(&children, text_string(&before), " ");
    for (size_t i = 0; i < children.count; i++)
        if (!read_children(&below, children.items[i]) || below.length)
            return false;
    if (!read_children(&after, self) || !streq(text_string(&before), text_string(&after)))
        return false;
    strings_add_all(out, &children);
    return true;
}

static bool signal_one(int proc, const char *pid, int signal, uid_t uid)
{
    AUTO_CLOSE int folder = openat(proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct process process;

    if (!read_process(folder, &process) || (uid != ANY_USER && process.uid != uid) ||
        (getpid() != 1 && !descends_from_us(proc, folder, process)))
        return false;
    send_through(folder, signal);
    return true;
}

static int signal_each(int signal, uid_t uid)
{
    AUTO_STRINGS struct strings children = { 0 };
    DIR *proc = proc_is_own() ? opendir("/proc") : NULL;
    int count = 0;

    if (!proc)
        return -ENOENT;
    bool is_listed = list_if_no_grandchildren(&children);
    for (size_t i = 0; i < children.count; i++)
        count += signal_one(dirfd(proc), children.items[i], signal, uid);
    for (const struct dirent *entry; !is_listed && (entry = readdir(proc));)
        if (made_of(entry->d_name, DIGITS))
            count += signal_one(dirfd(proc), entry->d_name, signal, uid);
    closedir(proc);
    return count;
}

static bool has_children(void)
{
    siginfo_t unused;

    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

int descendants_signal(int signal, uid_t uid)
{
    if (getpid() != 1 || uid != ANY_USER)
        return getpid() == 1 || has_children() ? signal_each(signal, uid) : 0;
    if (kill(-1, signal) < 0)
        return 0;
    if (signal == SIGTERM)
        kill(-1, SIGCONT); /* A stopped process would not act on it. */
    return 1;
}

void descendants_kill(void)
{
    for (int round = 0; round < KILL_ROUNDS && has_children(); round++) {
        descendants_signal(SIGKILL, ANY_USER);
        usleep(1000);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
}
