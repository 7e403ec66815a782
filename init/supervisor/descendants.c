#include "init/supervisor/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/util/base.h"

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

/* A /proc from another pid namespace would name the wrong processes. */
static DIR *open_own_proc(void)
{
    char self[16] = "";

    if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return NULL;
    return opendir("/proc");
}

/* Signals go through the open folder, so a pid that was reused cannot be hit. */
static void send_through(int folder, int signal)
{
    syscall(SYS_pidfd_send_signal, folder, signal, NULL, 0);
    if (signal == SIGTERM)
        syscall(SYS_pidfd_send_signal, folder, SIGCONT, NULL, 0);
}

static int signal_each(int signal, uid_t uid)
{
    DIR *proc = open_own_proc();
    int count = 0;

    if (!proc)
        return -ENOENT;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct process process;

        if (!made_of(entry->d_name, DIGITS))
            continue;
        AUTO_CLOSE int folder =
            openat(dirfd(proc), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (read_process(folder, &process) && (uid == ANY_USER || process.uid == uid) &&
            (getpid() == 1 || descends_from_us(dirfd(proc), folder, process))) {
            send_through(folder, signal);
            count++;
        }
    }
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
