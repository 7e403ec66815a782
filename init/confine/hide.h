/* Keeping a path's contents from an app although a grant covers it. Landlock rights only add up,
 * so each path needs a means that holds where it lies, or the run is refused. */
#pragma once

#include "init/confine/boundary.h"

enum hide_origin {
    HIDE_ASKED,       /* by sandbox.hide or --hide */
    HIDE_CREDENTIALS, /* one of the usual stores, which need not exist */
    HIDE_LINKED,      /* what a link in one of those leads to */
};

/* Call once the write grants are known. */
void hide_plan(struct boundary *boundary, const char *path, enum hide_origin origin);

/* Whether Landlock alone can hide this real path, so that asking for it refuses no run. */
bool hide_is_free(const struct boundary *boundary, const char *path);

/* We failed to look at `path`. Refuses, unless that is because another user's folder is shut. */
void hide_refuse_if_shut(const struct identity *identity, const char *path, int error);

/* Why no file guard can work on this machine, or NULL. */
const char *hide_file_guard_fault(int abi);
