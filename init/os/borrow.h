/* Looks at files under another user's ids, for a moment. Root may have no capability that lets it
 * into that user's folders or processes. */
#pragma once

#include "init/os/identity.h"

struct borrowed {
    bool is_on;
    uid_t uid; /* These are ours, to go back to. */
    gid_t gid;
    int parent_signal, dumpable;
};

/* Until the end of the block, in which root's rights to files are gone too. */
#define BORROW(identity)                                                                           \
    CLEANUP(borrow_end) __attribute__((unused)) struct borrowed borrowed = borrow_begin(identity)

struct borrowed borrow_begin(const struct identity *identity);
void borrow_end(const struct borrowed *borrowed);
