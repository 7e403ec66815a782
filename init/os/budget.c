#include "init/os/budget.h"

#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "init/os/sockets.h"
#include "policy/util/base.h"

#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif

#define CHECK_INTERVAL (256 << 10)

/* The kernel doubles what is asked for as a receive buffer. */
#define AMPLE_RECEIVE  (3 << 20)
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

static int receive_buffer_of(int fd)
{
    int size = 0;

    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){ sizeof(size) });
    return size;
}

/* net.core.rmem_max may allow only a size that would slow a download. */
static bool may_ask_for_ample(void)
{
    static int granted;

    if (!granted) {
        AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

        socket_option(fd, SOL_SOCKET, SO_RCVBUF, AMPLE_RECEIVE);
        granted = receive_buffer_of(fd);
    }
    return granted >= 2 * AMPLE_RECEIVE;
}

/* Newer kernels give one fast download a buffer as large as a whole budget. Cut back early, it has
 * not been promised to the sender yet. Cut back later, packets are lost, and the sender stalls. */
static void cut_back(int fd)
{
    if (receive_buffer_of(fd) > 2 * AMPLE_RECEIVE && may_ask_for_ample())
        socket_option(fd, SOL_SOCKET, SO_RCVBUF, AMPLE_RECEIVE);
}

void charge_note_read(struct charge *charge, int fd, size_t length)
{
    charge->unchecked += length;
    if (!charge->budget || charge->unchecked < CHECK_INTERVAL)
        return;
    charge->unchecked = 0;
    cut_back(fd);
}

size_t charge_fit_socket(struct charge *charge, int fd, bool is_unread, bool is_unwritable)
{
    uint32_t sizes[SK_MEMINFO_VARS] = { 0 };
    bool is_tight = budget_is_tight(charge->budget);

    if (is_tight != charge->is_narrow)
        set_narrow(fd, is_tight);
    charge->is_narrow = is_tight;
    if (charge->budget && is_unread)
        cut_back(fd);
    if (charge->budget && (is_unread || is_unwritable))
        getsockopt(fd, SOL_SOCKET, SO_MEMINFO, sizes, &(socklen_t){ sizeof(sizes) });
    size_t held = sizes[SK_MEMINFO_RMEM_ALLOC], room = sizes[SK_MEMINFO_RCVBUF];
    return (is_unread && room > held ? room : held) + sizes[SK_MEMINFO_WMEM_QUEUED];
}
