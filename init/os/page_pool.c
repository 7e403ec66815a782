#include "init/os/page_pool.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define UNIT       ((size_t)4096) /* musl's, whatever the size of a page */
#define POOL_UNITS 64
#define UNITS_MAX  8 /* far below the size that malloc() would mremap() */

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS  (MAP_PRIVATE | MAP_ANONYMOUS)

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
void *__real___mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);

static char *pool;
static uint64_t taken; /* a bit for each unit */

static uint64_t bits_for(size_t size)
{
    return ((uint64_t)1 << (size + UNIT - 1) / UNIT) - 1;
}

static void *take(size_t size)
{
    if (!pool)
        pool = __real___mmap(NULL, POOL_UNITS * UNIT, READ_WRITE, ANONYMOUS, -1, 0);
    for (size_t i = 0; pool != MAP_FAILED && i * UNIT + size <= POOL_UNITS * UNIT; i++) {
        if (!(taken & bits_for(size) << i)) {
            taken |= bits_for(size) << i;
            return pool + i * UNIT;
        }
    }
    return NULL;
}

void *__wrap___mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *pages = NULL;

    if (!address && size && size <= UNITS_MAX * UNIT && protection == READ_WRITE &&
        flags == ANONYMOUS)
        pages = take(size);
    return pages ? pages : __real___mmap(address, size, protection, flags, fd, offset);
}

int __wrap_munmap(void *address, size_t size)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)pool;

    if (!taken || offset >= POOL_UNITS * UNIT)
        return __real_munmap(address, size);
    explicit_bzero(address, size);
    taken &= ~(bits_for(size) << offset / UNIT);
    return 0;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
