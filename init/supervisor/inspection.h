/* Looking through the apps' write grants before and after they run: for --changes, and for the
 * warnings of git_advice.h and review.h. The names there are an app's, so observers do it. */
#pragma once

#include "init/supervisor/supervisor.h"

/* Start from zero. */
struct inspection {
    struct timespec since;
    int *inventories; /* one for each app; NULL without --changes */
    int list;         /* the file of --changes */
    char *list_path;
};

void inspection_begin(struct inspection *inspection, const struct runtime *runtime);

/* Call once every process has gone. These two refuse if the list cannot be written whole. */
void inspection_end(const struct inspection *inspection, const struct supervisor *supervisor);
