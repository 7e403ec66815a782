/* What the kernel holds against a user at a file, apart from any policy: permission bits on it and
 * on the way to it, links that it will not follow, and the flags of its mount. */
#pragma once

#include "init/os/identity.h"

struct access_denial {
    struct text cause, fix;
};

/* `path` is absolute, and may have links. `mode` is R_OK, W_OK or X_OK; with F_OK only the way
 * there counts. Where the path ends early, W_OK asks about making the rest. An ACL is taken to
 * allow. Free `out` either way. */
bool access_is_denied(struct access_denial *out, const struct identity *identity, const char *path,
                      int mode);
void access_denial_free(struct access_denial *denial);
