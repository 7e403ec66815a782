#include "init/os/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "filters.h"

static int load(enum filter filter, unsigned long flags)
{
    struct sock_fprog program = {
        .len = (unsigned short)(filter_starts[filter + 1] - filter_starts[filter]),
        .filter = (struct sock_filter *)&filter_code[filter_starts[filter]],
    };
    long r = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);

    return r < 0 ? -errno : (int)r;
}

int filter_load(enum filter filter)
{
    if (filter != FILTER_TRAP)
        return load(filter, 0);

    /* From Linux 5.19, a signal no longer interrupts a call that the guard has taken up. */
    int r = load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    return r == -EINVAL ? load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER) : r;
}
