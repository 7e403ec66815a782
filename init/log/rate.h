/* How much each app may have logged. Every kind of line has an allowance of its own, so that a
 * flood of one kind hides none of another. Each process counts for itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RATE_BURST      2000
#define RATE_PER_SECOND 50

/* Returns false, and counts the line as left out, if the allowance is spent. `app` may be NULL.
 * `kind` is not copied, so it must be static. */
bool rate_admit(const char *app, const char *kind);

/* Calls `report` for each count that is not zero, and clears it. */
void rate_take_counts(void (*report)(const char *app, const char *kind, uint64_t count));
