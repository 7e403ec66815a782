/* Entries to put in a folder that a confined process may have had its hands on. No link there is
 * followed, and the folders on the way are made. */
#pragma once

#include "policy/util/lists.h"

struct mirror_entry {
    char *path;
    enum {
        MIRROR_FOLDER,
        MIRROR_LINK, /* to `original`, unless something is there */
        MIRROR_COPY, /* of the file `original`, unless a newer one is there */
        MIRROR_TEXT, /* a file that holds `original` */
    } kind;
    char *original;
};

struct substitution {
    char *path, *old, *new;
};

/* Adds the matches of a glob within `folder`, each relative to it. */
void mirror_match(struct strings *out, const char *folder, const char *pattern);

/* These return 0 or a negative errno. The second replaces the first `old` in the file, if any. */
int mirror_make(const struct mirror_entry *entry);
int mirror_substitute(const struct substitution *substitution);
