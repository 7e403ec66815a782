#include "init/confine/traps.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "init/log/refuse.h"

void traps_add(struct traps *traps, trap_handler *handle, void *context)
{
    assert(traps->handler_count < TRAP_HANDLERS_MAX);
    traps->handlers[traps->handler_count].handle = handle;
    traps->handlers[traps->handler_count++].context = context;
}

/* Returns whether to go on listening. */
static bool dispatch(const struct traps *traps, const struct seccomp_notif *call)
{
    int listener = traps->calls.fd;
    bool is_harmless = false;

    for (size_t i = 0; i < traps->handler_count; i++) {
        enum trap_result result =
            traps->handlers[i].handle(traps->handlers[i].context, listener, call);

        if (result == TRAP_TAKEN || result == TRAP_YIELD)
            return result == TRAP_TAKEN;
        is_harmless |= result == TRAP_HARMLESS;
    }
    if (is_harmless)
        notify_continue(listener, call->id);
    else
        notify_answer(listener, call->id, -ENOSYS);
    return true;
}

static void on_call(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct pollfd state = { .fd = watcher->fd, .events = POLLIN };
    struct seccomp_notif call;

    must_watch(events, "the socket guard");

    /* The loop reports a hang-up as readable too, and receiving would then block. */
    if (poll(&state, 1, 0) <= 0)
        return;
    if ((state.revents & POLLIN) &&
        (notify_receive(watcher->fd, &call) < 0 || dispatch(watcher->data, &call)))
        return;
    ev_io_stop(loop, watcher);
    close(watcher->fd);
}

void traps_start(struct traps *traps, struct ev_loop *loop, int listener)
{
    notify_prefer_same_core(listener);
    ev_io_init(&traps->calls, on_call, listener, EV_READ);
    traps->calls.data = traps;
    ev_io_start(loop, &traps->calls);
}
