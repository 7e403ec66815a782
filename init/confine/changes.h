/* --changes: an inventory of some folders before a run, and how they differ after it. No file is
 * read and no link is followed. The functions return 0 or a negative errno. */
#pragma once

#include "policy/util/lists.h"

/* Writes the inventory to `fd`, in a form that only changes_report() reads. */
int changes_record(int fd, const struct strings *folders);

/* Writes one line of JSON to `out` for each difference, in the order of the paths. */
int changes_report(int out, int inventory, const char *app);
