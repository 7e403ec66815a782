#include "init/confine/guard.h"

#include <errno.h>
#include <sys/syscall.h>

#include "init/confine/guard_tcp.h"
#include "init/confine/guard_udp.h"

struct guard {
    const struct boundary *boundary;
    struct guard_tcp *tcp;
};

/* This is decided on the call's integer arguments alone, and never left to the kernel. */
static int supply_socket(const struct guard *guard, struct socket_call *caller)
{
    int type = (int)caller->call->data.args[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    int protocol = (int)caller->call->data.args[2];

    if (type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP))
        return guard_tcp_supply(guard->tcp, caller);
    if (type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP) && guard->boundary->direct)
        return guard_udp_supply(guard->boundary, caller);
    return type == SOCK_DGRAM ? -EPERM : -EPROTONOSUPPORT;
}

static enum trap_result on_socket(const struct guard *guard, struct socket_call *caller)
{
    if ((int)caller->call->data.args[0] != AF_INET)
        return TRAP_UNKNOWN;
    int r = supply_socket(guard, caller);
    if (r < 0 && guard->boundary->containment == CONTAIN_NOTHING)
        return TRAP_HARMLESS;
    if (r < 0)
        notify_answer(caller->listener, caller->call->id, r);
    return TRAP_TAKEN;
}

static bool is_about_a_socket(int number)
{
    return number == SYS_connect || number == SYS_bind || number == SYS_listen ||
           number == SYS_getpeername || number == SYS_getsockname || number == SYS_sendto ||
           number == SYS_recvfrom || number == SYS_recvmsg || number == SYS_ioctl;
}

static enum trap_result on_call(void *context, int listener, const struct seccomp_notif *call)
{
    const struct guard *guard = context;
    AUTO_SOCKET_CALL struct socket_call caller = { listener, call, &guard->boundary->identity,
                                                   .memory = -1 };

    if (call->data.nr == SYS_socket)
        return on_socket(guard, &caller);
    if (!guard->boundary->direct || !is_about_a_socket(call->data.nr))
        return TRAP_UNKNOWN;
    if (socket_call_find_socket(&caller) < 0)
        return guard_tcp_handle_blind(guard->tcp, &caller);
    switch (caller.mark) {
    case MARK_FRESH:
    case MARK_REDIRECTED:
        return guard_tcp_handle(guard->tcp, &caller);
    case MARK_DNS:
    case MARK_MUTE:
    case MARK_MUTE_UNBINDABLE:
        return guard_udp_handle(guard->boundary, &caller);
    default:
        return TRAP_HARMLESS;
    }
}

void guard_start(struct traps *traps, struct ev_loop *loop, const struct boundary *boundary)
{
    struct guard *guard = xalloc(sizeof(*guard));

    *guard = (struct guard){ boundary, guard_tcp_new(loop, boundary) };
    traps_add(traps, on_call, guard);
}
