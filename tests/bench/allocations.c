/* Linked into the soak test's agent-init with --wrap, to count the blocks and bytes that are
 * allocated and not yet freed. soak.py reads the counts from outside. musl's calloc(), strdup() and
 * the like call malloc(), and so are counted too. */
#include <malloc.h>
#include <stdint.h>

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
void *__real_malloc(size_t size), *__real_realloc(void *block, size_t size);
void *__wrap_malloc(size_t size), *__wrap_realloc(void *block, size_t size);
void __real_free(void *block), __wrap_free(void *block);

static volatile struct {
    int64_t blocks, bytes;
} live_allocations;

static void *count(void *block, int sign)
{
    if (block) {
        live_allocations.blocks += sign;
        live_allocations.bytes += sign * (int64_t)malloc_usable_size(block);
    }
    return block;
}

void *__wrap_malloc(size_t size)
{
    return count(__real_malloc(size), 1);
}

/* What realloc() itself allocates and frees does not come through here. */
void *__wrap_realloc(void *block, size_t size)
{
    void *moved = __real_realloc(count(block, -1), size);

    count(moved ? moved : block, 1);
    return moved;
}

void __wrap_free(void *block)
{
    __real_free(count(block, -1));
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
