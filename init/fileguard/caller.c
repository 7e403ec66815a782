#include "init/fileguard/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "init/fileguard/resolve.h"
#include "policy/util/base.h"

#define USUAL_PATH_SIZE 256
#define PROC_PATH_SIZE  48

/* The kernel has ignored this limit since 2.4, but children still inherit it. */
#define MARK_LIMIT RLIMIT_LOCKS

static int open_proc_file(pid_t thread, const char *name)
{
    char path[PROC_PATH_SIZE];

    snprintf(path, sizeof(path), "/proc/%d/%s", thread, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

ssize_t caller_read(pid_t thread, uint64_t address, void *out, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed here. */
    struct iovec ours = { out, size }, theirs = { (void *)(uintptr_t)address, size };
    ssize_t n = process_vm_readv(thread, &ours, 1, &theirs, 1, 0);

    if (n >= 0 || (errno != EPERM && errno != ENOSYS))
        return n < 0 ? -errno : n;

    /* Docker 20.10 refuses that call. The file is of no use after an exec, so it is not kept. */
    AUTO_CLOSE int memory = open_proc_file(thread, "mem");
    n = memory < 0 ? -1 : pread(memory, out, size, (off_t)address);
    return n < 0 ? -errno : n;
}

int caller_string(pid_t thread, uint64_t address, char out[PATH_MAX])
{
    ssize_t n = caller_read(thread, address, out, USUAL_PATH_SIZE);

    if (n == USUAL_PATH_SIZE && !memchr(out, '\0', USUAL_PATH_SIZE))
        n = caller_read(thread, address, out, PATH_MAX);
    if (n < 0)
        return (int)n;
    return memchr(out, '\0', (size_t)n) ? 0 : -ENAMETOOLONG;
}

static void name_descriptor(char path[PROC_PATH_SIZE], pid_t thread, int fd)
{
    if (fd == AT_FDCWD)
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/cwd", thread);
    else
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/fd/%d", thread, fd);
}

int caller_path_of(pid_t thread, int fd, char out[PATH_MAX])
{
    char link[PROC_PATH_SIZE];

    name_descriptor(link, thread, fd);
    return resolve_proc_link(link, out);
}

int caller_open(pid_t thread, int fd)
{
    char link[PROC_PATH_SIZE];

    name_descriptor(link, thread, fd);
    int opened = open(link, O_PATH | O_CLOEXEC);
    return opened < 0 ? -errno : opened;
}

int caller_umask(pid_t thread)
{
    AUTO_CLOSE int fd = open_proc_file(thread, "status");
    char status[256] = "";

    if (fd < 0 || read(fd, status, sizeof(status) - 1) < 0)
        return -errno;

    /* The kernel escapes line breaks in the name, which comes first. */
    const char *field = strstr(status, "\nUmask:");
    return field ? (int)(strtol(field + strlen("\nUmask:"), NULL, 8) & 0777) : -ESRCH;
}

int caller_mark(pid_t thread)
{
    struct rlimit own;

    if (getrlimit(MARK_LIMIT, &own) < 0)
        return -errno;
    if (own.rlim_max == 0)
        return -EPERM;
    return prlimit(thread, MARK_LIMIT, &(struct rlimit){ 0, 0 }, NULL) < 0 ? -errno : 0;
}

bool caller_is_marked(pid_t thread)
{
    struct rlimit limit;

    return prlimit(thread, MARK_LIMIT, NULL, &limit) < 0 || limit.rlim_max == 0;
}
