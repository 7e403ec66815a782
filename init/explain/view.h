/* A boundary as it is explained: of a running sandbox, or of one that a dry run has planned. */
#pragma once

#include "init/confine/guarantees.h"

struct sandbox_view {
    struct boundary boundary;
    struct strings approved; /* the requests that the operator has approved for always */
    bool is_live;            /* Set-up is done, so what is missing from the disk stays missing. */
    bool runs_anyway;        /* although a limit is not held here */
};

/* Whether set-up has given this boundary a way to the app's exports. */
bool view_may_call(const struct sandbox_view *view, const char *app);
