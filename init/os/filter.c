#include "init/os/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "filters.h"
#include "policy/util/base.h"

static const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
static const struct sock_filter load_number =
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));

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
 * they would refuse. Only the first need check the architecture. Returns the new length. */
static size_t join(struct sock_filter *code, size_t length, unsigned set, unsigned trapping)
{
    for (unsigned filter = 0; filter < FILTER_COUNT; filter++) {
        unsigned at = filter_starts[filter], end = filter_starts[filter + 1];

        if (!(set & 1u << filter))
            continue;
        if (length > 0) {
            code[length++] = load_number;
            at += filter_preambles[filter];
        }
        for (; at < end; at++) {
            struct sock_filter op = filter_code[at];

            if (op.code == allow.code && op.k == allow.k)
                op = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, end - at - 1);
            else if (op.code == allow.code && (trapping & 1u << filter))
                op.k = SECCOMP_RET_USER_NOTIF;
            code[length++] = op;
        }
    }
    return length;
}

int filter_load_set(unsigned refusing, unsigned traps)
{
    struct sock_filter code[COUNT_OF(filter_code) + FILTER_COUNT + 1];
    size_t length = join(code, 0, refusing & ~traps, 0);

    length = join(code, length, traps, FILTER_REFUSALS);
    code[length++] = allow;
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
