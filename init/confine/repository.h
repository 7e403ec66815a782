/* The paths by which whoever can write them makes git run a command for the next user. */
#pragma once

#include "policy/util/lists.h"

struct git_route {
    char *path;           /* absolute; it may have links in it, and need not exist */
    bool is_shelf;        /* A folder of submodules' metadata: only a new entry is a route, */
    struct strings known; /* and these are not new. */
};

/* Start from zero. */
struct git_routes {
    struct git_route *items;
    size_t count;
    struct strings unreadable; /* paths that could not be examined, and may name further routes */

    char *home;
    struct strings user_hooks; /* what the user's own settings name, relative to a work tree */
    struct strings seen;
};

/* What in a git folder decides which commands git runs. NULL ends it. */
extern const char *const git_folder_routes[];

/* Call first. `env` says where the user's own settings are. */
void git_routes_of_user(struct git_routes *routes, const struct strings *env);

/* Adds those of the repository at or around `folder`, of its submodules and worktrees, and of
 * repositories in its direct subfolders. */
void git_routes_of_folder(struct git_routes *routes, const char *folder);

void git_routes_free(struct git_routes *routes);

/* Whether git would take this folder for a repository's metadata. */
bool is_git_folder(int parent, const char *name);
