#include "init/os/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "filters.h"
#include "policy/util/base.h"

static const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

static int load(const struct sock_filter *code, size_t length, unsigned long flags)
{
    struct sock_fprog program = { (unsigned short)length, (struct sock_filter *)code };
    long r = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);

    return r < 0 ? -errno : (int)r;
}

int filter_load(enum filter filter)
{
    return load(&filter_code[filter_starts[filter]],
                filter_starts[filter + 1] - filter_starts[filter], 0);
}

/* Where one program would allow the call, it goes on to the next. Those in `trapping` trap what
 * they would refuse. Returns the end of what it has added. */
static struct sock_filter *join(struct sock_filter *out, unsigned set, unsigned trapping)
{
    for (unsigned filter = 0; filter < FILTER_COUNT; filter++) {
        for (unsigned i = filter_starts[filter], end = filter_starts[filter + 1];
             (set & 1u << filter) && i < end; i++) {
            struct sock_filter op = filter_code[i];

            if (op.code == allow.code && op.k == allow.k)
                op = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, end - i - 1);
            else if (op.code == allow.code && (trapping & 1u << filter))
                op.k = SECCOMP_RET_USER_NOTIF;
            *out++ = op;
        }
    }
    return out;
}

int filter_load_set(unsigned refusing, unsigned traps)
{
    struct sock_filter code[COUNT_OF(filter_code) + 1];
    struct sock_filter *end = join(join(code, refusing & ~traps, 0), traps, FILTER_REFUSALS);

    *end++ = allow;
    size_t length = (size_t)(end - code);
    if (!traps)
        return load(code, length, 0);

    /* From Linux 5.19, a signal no longer interrupts a call that we have taken up. */
    int r = load(code, length,
                 SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    return r == -EINVAL ? load(code, length, SECCOMP_FILTER_FLAG_NEW_LISTENER) : r;
}

bool filter_can_trap(void)
{
    return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0,
                   &(uint32_t){ SECCOMP_RET_USER_NOTIF }) == 0;
}
