/* What one app's connections may hold: memory, the kernel's socket buffers included, and
 * descriptors. A budget only counts. Its users ask it, and hold less or wait. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct budget {
    size_t memory, memory_max;
    size_t descriptors, descriptors_max;
};

/* The bytes that we have written to one or more sockets, and read from them. */
struct meter {
    uint64_t written, read;
};

/* `meter` may be NULL. */
static inline void meter_add(struct meter *meter, size_t written, size_t read)
{
    if (meter) {
        meter->written += written;
        meter->read += read;
    }
}

/* It lives in the object that it pays for. With no budget, nothing is counted and nothing is short.
 */
struct charge {
    struct budget *budget;
    size_t memory, descriptors;
    size_t unchecked; /* bytes read since the size of the socket's buffer was looked at */
    bool is_narrow;
};

void charge_set(struct charge *charge, size_t memory, size_t descriptors);

/* Past half of its memory, an app's connections trade speed for size. */
bool budget_is_tight(const struct budget *budget);
bool budget_has_descriptors(const struct budget *budget, size_t count);

/* Call after each read. It keeps the socket's receive buffer to 6 MiB. */
void charge_note_read(struct charge *charge, int fd, size_t length);

/* What the kernel may hold for a TCP socket that we have stopped reading, or cannot write to. Its
 * buffers are kept small for as long as the budget is tight. */
size_t charge_fit_socket(struct charge *charge, int fd, bool is_unread, bool is_unwritable);
