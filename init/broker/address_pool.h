/* The addresses that one app has been given for names. An address never changes its meaning, since
 * a client may keep it for ever. The pool is plain memory, so it can be shared with a later broker,
 * and zero is an empty one. */
#pragma once

#include "policy/net/host.h"

#define POOL_NAMES_MAX 65536

struct address_pool {
    uint32_t count;
    uint32_t hashes[POOL_NAMES_MAX];
    char names[POOL_NAMES_MAX][HOST_NAME_LENGTH_MAX + 1];
};

/* `range` is of IPv4, and the same in every call. Returns false if it is used up. */
bool address_pool_assign(struct address_pool *pool, const struct range *range, const char *name,
                         struct address *out);

/* NULL if the address has not been given out. */
const char *address_pool_name(const struct address_pool *pool, const struct range *range,
                              const struct address *address);
