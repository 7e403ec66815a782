#include "init/os/openssl_tables.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* From scripts/openssl.ld. A sanitized build has neither, since its leak check reads the tables. */
extern const char openssl_tables_start[] __attribute__((weak));
extern const char openssl_tables_end[] __attribute__((weak));

void openssl_tables_drop(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t start = ((uintptr_t)openssl_tables_start + page - 1) / page * page;
    uintptr_t end = (uintptr_t)openssl_tables_end / page * page;

    /* A failure costs only the memory. */
    if (start < end) /* NOLINTNEXTLINE(*-int-to-ptr) */
        (void)mmap((void *)start, end - start, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
                   -1, 0);
}
