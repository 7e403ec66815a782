#include "policy/paths.h"

#include "policy/util/file.h"

char *path_of_scratch(const char *app)
{
    return path_join("/tmp", app);
}

char *path_of_run(const char *app)
{
    return path_join(RUN_FOLDER, app);
}

char *path_of_peers(const char *app)
{
    return xformat(RUN_FOLDER "/%s/peers", app);
}

char *path_of_peer(const char *app, const char *caller)
{
    AUTO_FREE char *peers = path_of_peers(app);

    return path_join(peers, caller);
}

bool path_is_own_folder(const char *path, const char *app)
{
    AUTO_FREE char *scratch = path_of_scratch(app), *run = path_of_run(app);

    return streq(path, scratch) || streq(path, run);
}

bool path_is_declarable(const char *path)
{
    return path_within(path, "/workspace") || path_within(path, "/context") ||
           path_within(path, "/tmp") || path_within(path, "/app");
}

bool path_is_in_node_modules(const char *path)
{
    return strstr(path, "/node_modules/") || ends_with(path, "/node_modules");
}
