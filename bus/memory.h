/* Every allocation on the bus is within a quota, so running out is fatal: init then restarts it. */
#pragma once

#include <stdlib.h>

static inline void *bus_checked(void *memory)
{
    if (!memory)
        abort();
    return memory;
}
