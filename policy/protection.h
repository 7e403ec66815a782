/* Paths that are taken out of an app's write grants, and where any path stands among them. Pure:
 * the file guard, the Landlock rules and --why all ask here. Paths are absolute and have no links.
 *
 * Names are compared without case, since the file system may not tell them apart. */
#pragma once

#include "policy/util/codec.h"

struct path_rule {
    char *path;
    bool is_pattern;           /* A * in the last segment stands for any run of characters, */
    struct strings exceptions; /* but not for these names. */
    bool hides;                /* It cannot be read either. */
    char *origin;              /* what asked for it, such as "protect: git" */
    bool is_from_set;
    char *key; /* `path` without case; protection_add() sets it */
};

enum protection_means {
    PROTECT_BY_LANDLOCK, /* No rule lies inside a write grant. */
    PROTECT_BY_MOUNTS,
    PROTECT_BY_GUARD,
    PROTECTION_MEANS_COUNT,
};

/* Zero protects nothing. It owns all that it points to. */
struct protection {
    struct path_rule *rules;
    size_t rule_count;
    struct strings roots;    /* the folders that are granted for writing */
    struct strings projects; /* those that are the user's, not ours: the sets apply in each */
    struct strings sets;     /* the names of those in force */
    enum protection_means means;
};

/* The rules of one kind, as seen from a path. */
struct bearing {
    const struct path_rule *rule;  /* one that covers the path, or NULL */
    const struct path_rule *below; /* one that the path is a folder above, or NULL */
    size_t depth; /* how many of the path's first segments name a folder above some rule */
};

struct placement {
    struct bearing write; /* every rule */
    struct bearing read;  /* those that hide */
    const char *root;     /* the outermost that holds the path, or NULL */
};

/* Copies the rule, unless an equal one is there. Returns whether it did. */
bool protection_add(struct protection *protection, const struct path_rule *rule);

coder protection_coder;

/* The result points into `protection`. */
struct placement protection_place(const struct protection *protection, const char *path);

bool protection_hides(const struct protection *protection);

/* For a name that stands alone. NULL ends `patterns`. */
bool name_matches(const char *pattern, const char *name);
bool name_matches_any(const char *const *patterns, const char *name);

/* The length of the first `depth` segments of `path`, or of all of it if it has no more. */
size_t path_prefix_length(const char *path, size_t depth);
