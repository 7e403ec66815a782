#include "init/os/loop.h"

#include <stdlib.h>

#include "policy/util/base.h"

/* libev's own calls abort(), which PID 1 survives only to crash. */
static void *allocate(void *memory, long size)
{
    if (size > 0)
        return xrealloc(memory, (size_t)size);
    free(memory);
    return NULL;
}

struct ev_loop *loop_new(unsigned backend, void (*on_failure)(const char *call))
{
    ev_set_allocator(allocate);
    ev_set_syserr_cb(on_failure);
    struct ev_loop *loop = ev_loop_new(backend | EVFLAG_NOENV);

    if (!loop)
        on_failure("epoll_create");
    return loop;
}
