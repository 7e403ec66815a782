#include "init/os/loop.h"

#include <stdlib.h>

#include "init/log/refuse.h"

/* libev's own calls abort(), which PID 1 survives only to crash. */
static void *allocate(void *memory, long size)
{
    if (size > 0)
        return xrealloc(memory, (size_t)size);
    free(memory);
    return NULL;
}

static void on_system_error(const char *message)
{
    (void)message;
    must(-1, "wait for events");
}

struct ev_loop *loop_new(void)
{
    ev_set_allocator(allocate);
    ev_set_syserr_cb(on_system_error);
    struct ev_loop *loop = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);

    must(loop ? 0 : -1, "make an event loop");
    return loop;
}

void loop_require(int events, const char *what)
{
    if (events & EV_ERROR)
        refuse("raise the limit on memory, or fs.epoll.max_user_watches", "cannot watch %s", what);
}
