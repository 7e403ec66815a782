/* Receives an app's trapped system calls. A process can have only one seccomp listener, so all who
 * trap calls share this one. If it closes, each such call fails with ENOSYS. */
#pragma once

#include <ev.h>

#include "init/os/notify.h"

#define TRAP_HANDLERS_MAX 6

enum trap_result {
    TRAP_UNKNOWN,  /* Ask the next handler. If none knows the call, it fails with ENOSYS. */
    TRAP_HARMLESS, /* Ask the next handler. If none takes the call, the kernel judges it. */
    TRAP_TAKEN,    /* It has been answered, or will be. */
    TRAP_YIELD,    /* Close the listener. */
};

typedef enum trap_result trap_handler(void *context, int listener,
                                      const struct seccomp_notif *call);

/* Zero is a valid one with no handlers. It must stay in place while the loop runs. */
struct traps {
    ev_io calls;
    struct {
        trap_handler *handle;
        void *context;
    } handlers[TRAP_HANDLERS_MAX];
    size_t handler_count;
};

void traps_add(struct traps *traps, trap_handler *handle,
               void *context); /* They are asked in turn. */

/* Takes over `listener`, as returned by filter_load_set(). */
void traps_start(struct traps *traps, struct ev_loop *loop, int listener);
