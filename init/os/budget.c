#include "init/os/budget.h"

#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "init/os/sockets.h"

#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif

#define NARROW_RECEIVE 65536
#define NARROW_UNSENT  16384

void charge_set(struct charge *charge, size_t memory, size_t descriptors)
{
    struct budget *budget = charge->budget;

    if (budget) {
        budget->memory = budget->memory - charge->memory + memory;
        budget->descriptors = budget->descriptors - charge->descriptors + descriptors;
    }
    charge->memory = memory;
    charge->descriptors = descriptors;
}

bool budget_is_tight(const struct budget *budget)
{
    return budget && budget->memory > budget->memory_max / 2;
}

bool budget_has_descriptors(const struct budget *budget, size_t count)
{
    return !budget || budget->descriptors + count <= budget->descriptors_max;
}

/* A size that we set stops the kernel from choosing one, until it is unlocked (Linux 5.14). */
static void set_narrow(int fd, bool is_narrow)
{
    socket_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, is_narrow ? NARROW_UNSENT : 0);
    if (is_narrow)
        socket_option(fd, SOL_SOCKET, SO_RCVBUF, NARROW_RECEIVE);
    else
        socket_option(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
}

size_t charge_fit_socket(struct charge *charge, int fd, bool is_unread, bool is_unwritable)
{
    uint32_t sizes[SK_MEMINFO_VARS] = { 0 };
    bool is_tight = budget_is_tight(charge->budget);

    if (is_tight != charge->is_narrow)
        set_narrow(fd, is_tight);
    charge->is_narrow = is_tight;
    if (charge->budget && (is_unread || is_unwritable))
        getsockopt(fd, SOL_SOCKET, SO_MEMINFO, sizes, &(socklen_t){ sizeof(sizes) });
    size_t held = sizes[SK_MEMINFO_RMEM_ALLOC], room = sizes[SK_MEMINFO_RCVBUF];
    return (is_unread && room > held ? room : held) + sizes[SK_MEMINFO_WMEM_QUEUED];
}
