#include "init/explain/view.h"

/* The folder that set-up made for the caller is what lets it in, whether declared or implied. */
bool view_may_call(const struct sandbox_view *view, const char *app)
{
    AUTO_FREE char *folder = path_of_peer(app, view->boundary.policy->name);
    AUTO_FREE char *real = walk_resolve(folder);

    return boundary_find(&view->boundary, real, ACCESS_SOCKET);
}
