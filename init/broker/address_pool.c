#include "init/broker/address_pool.h"

#include <stdatomic.h>

#define IPV4_OFFSET 12 /* within struct address */

static uint32_t number_of(const struct address *address)
{
    uint32_t number;

    memcpy(&number, address->bytes + IPV4_OFFSET, sizeof(number));
    return ntohl(number);
}

static uint32_t host_bits(const struct range *range)
{
    return (uint32_t)((UINT64_C(1) << (128 - range->bits)) - 1);
}

/* Addresses are given from the top down, since real hosts in a range are usually at its bottom. */
static uint32_t highest(const struct range *range)
{
    return (number_of(&range->first) | host_bits(range)) - 1;
}

static uint32_t hash(const char *name) /* FNV-1a */
{
    uint32_t sum = 2166136261;

    for (; *name; name++)
        sum = (sum ^ (uint8_t)*name) * 16777619;
    return sum;
}

bool address_pool_assign(struct address_pool *pool, const struct range *range, const char *name,
                         struct address *out)
{
    uint32_t sum = hash(name), index = 0;

    while (index < pool->count && (pool->hashes[index] != sum || !streq(pool->names[index], name)))
        index++;
    if (index == pool->count) {
        if (index == POOL_NAMES_MAX || index + 1 >= host_bits(range))
            return false;
        pool->hashes[index] = sum;
        memcpy(pool->names[index], name, strlen(name) + 1);
        atomic_signal_fence(memory_order_release); /* We may be killed at any instruction. */
        pool->count++;
    }
    uint32_t number = htonl(highest(range) - index);
    *out = range->first;
    memcpy(out->bytes + IPV4_OFFSET, &number, sizeof(number));
    return true;
}

const char *address_pool_name(const struct address_pool *pool, const struct range *range,
                              const struct address *address)
{
    uint32_t index = highest(range) - number_of(address);

    return range_covers(range, address) && index < pool->count ? pool->names[index] : NULL;
}
