#include <stdint.h>
#include <sys/mman.h>

#include "init/os/page_pool.h"
#include "policy/util/base.h"
#include "tests/unit/unit.h"

#define PAGE ((size_t)4096)

static unsigned maps, unmaps;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
void *__real___mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);

void *__real___mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    maps++;
    return mmap(address, size, protection, flags, fd, offset);
}

int __real_munmap(void *address, size_t size)
{
    unmaps++;
    return munmap(address, size);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static uint8_t *map(size_t size, int protection)
{
    return __wrap___mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* More is held at once than the pool has. */
static void pages_come_blank_and_never_overlap(void **state)
{
    struct {
        uint8_t *bytes;
        size_t size;
    } held[31] = { 0 };
    uint32_t random = 1;

    (void)state;
    for (unsigned turn = 0; turn < 2000; turn++) {
        random = random * 1103515245 + 12345;
        size_t i = (random >> 16) % COUNT_OF(held), size = PAGE * (1 + (random >> 8) % 9);

        for (size_t at = 0; at < held[i].size; at += PAGE / 2)
            assert_int_equal(held[i].bytes[at], i + 1);
        if (held[i].bytes)
            assert_int_equal(__wrap_munmap(held[i].bytes, held[i].size), 0);
        held[i].bytes = map(held[i].size = size, PROT_READ | PROT_WRITE);
        for (size_t at = 0; at < size; at += PAGE / 2)
            assert_int_equal(held[i].bytes[at], 0);
        memset(held[i].bytes, (int)i + 1, size);
    }
    for (size_t i = 0; i < COUNT_OF(held); i++)
        assert_int_equal(__wrap_munmap(held[i].bytes, held[i].size), 0);
    assert_int_equal(maps, unmaps + 1);
}

static void only_small_writable_mappings_are_pooled(void **state)
{
    (void)state;
    __wrap_munmap(map(PAGE, PROT_READ | PROT_WRITE), PAGE);
    maps = unmaps = 0;
    __wrap_munmap(map(8 * PAGE, PROT_READ | PROT_WRITE), 8 * PAGE);
    assert_int_equal(maps + unmaps, 0);
    __wrap_munmap(map(9 * PAGE, PROT_READ | PROT_WRITE), 9 * PAGE);
    __wrap_munmap(map(PAGE, PROT_NONE), PAGE);
    assert_int_equal(maps + unmaps, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_come_blank_and_never_overlap),
        cmocka_unit_test(only_small_writable_mappings_are_pooled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
