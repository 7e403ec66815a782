/* The spine is each folder from a write grant down to a protected name. A Landlock rule covers all
 * that lies below it, so the spine can have none. Its other subfolders get one each, and what is
 * left, its files and whatever is made in it later, is the file guard's to serve. */
#pragma once

#include <sys/stat.h>

#include "init/confine/landlock.h"
#include "policy/protection.h"

struct spine {
    const struct protection *protection; /* borrowed */
    struct known_inode *inodes;          /* sorted */
    size_t inode_count;
};

enum zone {
    ZONE_OUTSIDE, /* of the write grants */
    ZONE_GRANTED, /* A Landlock rule allows it. */
    ZONE_SERVED,  /* The app may, but only through the guard. */
    ZONE_SPINE,   /* It can be made as a folder, and not otherwise changed. */
    ZONE_PROTECTED,
};

struct verdict {
    enum zone zone;
    const struct path_rule *rule; /* for the last two */
    bool is_in_spine;             /* directly */
};

/* Adds the rules to the app's ruleset. Returns 0 or a negative errno. It is never freed. */
int spine_build(struct spine *out, const struct protection *protection,
                const struct ruleset *ruleset);

/* `path` is resolved. Writing includes making, removing and renaming. */
struct verdict spine_judge_write(const struct spine *spine, const char *path);
struct verdict spine_judge_read(const struct spine *spine, const char *path);

/* A hidden file stays so when someone outside renames it. Returns its rule, or NULL. */
const struct path_rule *spine_find_hidden(const struct spine *spine, const struct stat *status);

/* Whether this file has a rule of its own for reading, as a program needs. */
bool spine_can_read(const struct spine *spine, const struct stat *status);
