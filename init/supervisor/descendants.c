#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/supervisor/supervisor.h"

#define ANY_USER    ((uid_t)-1)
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

static size_t signal_apps(int signal, uid_t uid)
{
    size_t count = 0;

    for (size_t i = 0; supervisor.plan && i < supervisor.plan->app_count; i++) {
        const struct child *child = &supervisor.children[i];

        if (child->pid && (uid == ANY_USER || uid == child->app->boundary.identity.uid))
            count += kill(-child->pid, signal) == 0 || kill(child->pid, signal) == 0;
    }
    return count;
}

size_t descendants_signal_user(int signal, uid_t uid)
{
    DIR *proc = open_own_proc();
    size_t count = 0;

    if (!proc)
        return signal_apps(signal, uid);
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

void descendants_signal(int signal)
{
    if (getpid() == 1) {
        if (kill(-1, signal) == 0 && signal == SIGTERM)
            kill(-1, SIGCONT); /* A stopped process would not act on it. */
    } else if (has_children()) {
        descendants_signal_user(signal, ANY_USER);
    }
}

void descendants_kill(void)
{
    for (int round = 0; round < KILL_ROUNDS && has_children(); round++) {
        descendants_signal(SIGKILL);
        usleep(1000);
        while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
}
