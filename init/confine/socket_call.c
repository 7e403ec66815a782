#include "init/confine/socket_call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/os/borrow.h"
#include "init/os/census.h"
#include "init/os/sysctl.h"

#define PROC_PATH_SIZE  48
#define YAMA_ADMIN_ONLY 2

/* Without CAP_SYS_PTRACE, root sees into a process only under that process's ids. */
#define AS_CALLER(caller) BORROW((caller)->identity)

static char *proc_path(char out[PROC_PATH_SIZE], const struct socket_call *caller,
                       const char *folder, int fd)
{
    snprintf(out, PROC_PATH_SIZE, "/proc/%u/%s/%d", caller->call->pid, folder, fd);
    return out;
}

static int socket_number(const struct socket_call *caller)
{
    return (int)caller->call->data.args[0];
}

void socket_call_close(struct socket_call *caller)
{
    close_fd(&caller->memory);
}

static int open_memory(struct socket_call *caller)
{
    if (caller->memory >= 0)
        return 0;
    AS_CALLER(caller);
    caller->memory = notify_open_memory(caller->listener, caller->call, O_RDWR);
    return caller->memory < 0 ? caller->memory : 0;
}

int socket_call_find_socket(struct socket_call *caller)
{
    AS_CALLER(caller);
    char path[PROC_PATH_SIZE];
    struct stat status;

    caller->mark = MARK_NONE;
    if (stat(proc_path(path, caller, "fd", socket_number(caller)), &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (S_ISSOCK(status.st_mode))
        caller->mark = status.st_mode & 07777;
    if (caller->mark == MARK_FRESH && caller->memory < 0) /* while we have its ids anyway */
        caller->memory = notify_open_memory(caller->listener, caller->call, O_RDWR);
    caller->inode = status.st_ino;
    caller->address = (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)status.st_mtim.tv_nsec),
        .sin_addr.s_addr = (uint32_t)status.st_mtim.tv_sec,
    };
    return 0;
}

int socket_call_flags(const struct socket_call *caller)
{
    AS_CALLER(caller);
    char path[PROC_PATH_SIZE], info[128] = "";
    AUTO_CLOSE int fd =
        open(proc_path(path, caller, "fdinfo", socket_number(caller)), O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, info, sizeof(info) - 1) < 0)
        return -errno;
    const char *field = strstr(info, "flags:");
    return field ? (int)strtol(field + strlen("flags:"), NULL, 8) : -EIO;
}

int socket_call_find_fd(const struct socket_call *caller, int highest, int lowest, bool is_open)
{
    AS_CALLER(caller);
    char path[PROC_PATH_SIZE];

    for (int fd = highest; fd >= lowest; fd--) {
        int r = lstat(proc_path(path, caller, "fd", fd), &(struct stat){ 0 });

        if (r < 0 && errno != ENOENT)
            return -errno;
        if ((r == 0) == is_open)
            return fd;
    }
    return -ENOENT;
}

int socket_call_read(struct socket_call *caller, uint64_t at, void *out, size_t size)
{
    int r = open_memory(caller);

    return r < 0 || pread(caller->memory, out, size, (off_t)at) == (ssize_t)size ? r : -EFAULT;
}

int socket_call_write(struct socket_call *caller, uint64_t at, const void *bytes, size_t size)
{
    int r = open_memory(caller);

    return r < 0 || pwrite(caller->memory, bytes, size, (off_t)at) == (ssize_t)size ? r : -EFAULT;
}

int socket_call_put_address(struct socket_call *caller, uint64_t at, uint64_t length_at,
                            const struct sockaddr_in *address)
{
    socklen_t room, length = sizeof(*address);
    int r = socket_call_read(caller, length_at, &room, sizeof(room));

    if (r == 0)
        r = socket_call_write(caller, at, address, smaller(room, length));
    return r < 0 ? r : socket_call_write(caller, length_at, &length, sizeof(length));
}

static int mark_copy(int fd, enum mark mark, const struct timespec *times)
{
    return fchmod(fd, mark) < 0 || (times && futimens(fd, times) < 0) ? -errno : 0;
}

int socket_call_mark(const struct socket_call *caller, int fd, enum mark mark,
                     const struct sockaddr_in *address)
{
    struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_OMIT } };
    char path[PROC_PATH_SIZE];

    if (address)
        times[1] = (struct timespec){ address->sin_addr.s_addr, ntohs(address->sin_port) };
    if (fd >= 0 && mark_copy(fd, mark, address ? times : NULL) == 0)
        return 0; /* We have CAP_FOWNER, or the app's uid. */

    /* As the app, so that swapping the descriptor meanwhile changes nothing that it could not. */
    BORROW(caller->identity);
    if (fd >= 0)
        return mark_copy(fd, mark, times);
    if (!notify_is_waiting(caller->listener, caller->call->id))
        return -ESRCH;
    proc_path(path, caller, "fd", socket_number(caller));
    return chmod(path, mark) < 0 || utimensat(AT_FDCWD, path, times, 0) < 0 ? -errno : 0;
}

int socket_call_adopt(const struct socket_call *caller, int fd, enum mark mark)
{
    return fchmod(fd, mark) < 0 || fchown(fd, caller->identity->uid, (gid_t)-1) < 0 ? -errno : 0;
}

const char *socket_call_fault(void)
{
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

    /* With no program to load, only the flags are judged. */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL) < 0 && errno == EINVAL)
        return "they need Linux 5.19";
    if (!proc_is_own())
        return "they need /proc";
    if (sysctl_number("kernel/yama/ptrace_scope") >= YAMA_ADMIN_ONLY)
        return "kernel.yama.ptrace_scope is above 1";
    return NULL;
}
