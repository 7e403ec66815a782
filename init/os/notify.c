#include "init/os/notify.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/util/base.h"

#define NOTIF_SET_FLAGS    SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1

/* musl declares the request of ioctl() as an int, which these numbers overflow. */
static int control(int listener, unsigned long request, void *argument)
{
    long r = syscall(SYS_ioctl, listener, request, argument);

    return r < 0 ? -errno : (int)r;
}

int notify_receive(int listener, struct seccomp_notif *out)
{
    *out = (struct seccomp_notif){ 0 };
    return control(listener, SECCOMP_IOCTL_NOTIF_RECV, out);
}

void notify_prefer_same_core(int listener)
{
    syscall(SYS_ioctl, listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
}

void notify_answer(int listener, uint64_t id, long result)
{
    struct seccomp_notif_resp response = { .id = id };

    if (result < 0)
        response.error = (int)result;
    else
        response.val = result;
    control(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void notify_continue(int listener, uint64_t id)
{
    struct seccomp_notif_resp response = { .id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

    control(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool notify_is_waiting(int listener, uint64_t id)
{
    return control(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

static int add_fd(int listener, uint64_t id, int fd, int number, bool closes_on_exec,
                  uint32_t flags)
{
    struct seccomp_notif_addfd request = {
        .id = id,
        .flags = flags | (number < 0 ? 0 : (uint32_t)SECCOMP_ADDFD_FLAG_SETFD),
        .srcfd = (uint32_t)fd,
        .newfd = number < 0 ? 0 : (uint32_t)number,
        .newfd_flags = closes_on_exec ? O_CLOEXEC : 0,
    };

    return control(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
}

int notify_install_fd(int listener, uint64_t id, int fd, int number, bool closes_on_exec)
{
    return add_fd(listener, id, fd, number, closes_on_exec, 0);
}

int notify_return_fd(int listener, uint64_t id, int fd, int number, bool closes_on_exec)
{
    int r = add_fd(listener, id, fd, number, closes_on_exec, SECCOMP_ADDFD_FLAG_SEND);

    if (r != -EINVAL)
        return r;
    r = notify_install_fd(listener, id, fd, number, closes_on_exec); /* before Linux 5.14 */
    if (r >= 0)
        notify_answer(listener, id, r);
    return r;
}

int notify_open_memory(int listener, const struct seccomp_notif *call, int flags)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u/mem", call->pid);
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return notify_is_waiting(listener, call->id) ? take_fd(&fd) : -ESRCH;
}
