/* Compiled into libev. With no timer running it would sleep for 17 days rather than for ever, and
 * the kernel timer that this sets and cancels is 3% of a message's trip through the bus. */
#pragma once

#include <sys/epoll.h>

/* `timercnt` is libev's count of running timers. */
#define epoll_wait(set, events, count, milliseconds)                                               \
    epoll_wait(set, events, count, timercnt == 0 && (milliseconds) > 1e9 ? -1 : (milliseconds))
