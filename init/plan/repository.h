/* Finding where git keeps the metadata of the working tree that a folder is in. An earlier command
 * may have written the tree's .git, so a repository elsewhere counts only if it names the tree. */
#pragma once

#include "policy/util/base.h"

struct repository {
    char *tree;     /* the top of the working tree, or NULL if the folder is in none */
    char *metadata; /* a real path; with `is_vouched` false, only where .git points */
    bool is_vouched;
};

/* `folder` is a real path. The search stops below `home`, which may be NULL: a repository of the
 * user's dotfiles is not the one that was meant. */
struct repository repository_find(const char *folder, const char *home);
void repository_free(struct repository *repository);
