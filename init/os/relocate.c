#include "init/os/relocate.h"

#ifdef SANITIZED /* That build has a loader. */

int relocate_openssl(void)
{
    return 0;
}

void unrelocate_openssl(void)
{
}

#else

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

/* The first call comes before libc has a stack canary, and before any pointer in our data is good.
 */
#define EARLY  __attribute__((no_stack_protector))
#define NEARBY __attribute__((visibility("hidden")))

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-int-to-ptr) */
extern NEARBY char __ehdr_start[];
extern NEARBY const ElfW(Dyn) dynamic_section[] __asm__("_DYNAMIC");
extern NEARBY char openssl_start[], openssl_constants_end[], openssl_end[]; /* scripts/layout.ld */

int main(int argc, char **argv), __real___libc_start_main(int (*)(int, char **), int, char **);
int __wrap___libc_start_main(void *unusable, int argc, char **argv);

static bool has_openssl;

static EARLY uintptr_t dynamic_entry(ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = dynamic_section;

    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_val;
}

static EARLY bool is_openssl(const uintptr_t *place)
{
    return (const char *)place >= openssl_start && (const char *)place < openssl_end;
}

/* An even word is the place of a pointer. An odd one has a bit for each of the next 63 places. */
static EARLY void apply_packed(uintptr_t base, bool openssl)
{
    const uintptr_t *words = (const uintptr_t *)(base + dynamic_entry(DT_RELR));
    size_t count = dynamic_entry(DT_RELRSZ) / sizeof(*words);
    uintptr_t *next = NULL;

    for (size_t i = 0; i < count; i++) {
        bool is_bitmap = words[i] & 1;
        uintptr_t *first = is_bitmap ? next : (uintptr_t *)(base + words[i]);

        next = first + (is_bitmap ? CHAR_BIT * sizeof(*words) - 1 : 1);
        if (is_openssl(first) != openssl && is_openssl(next - 1) != openssl)
            continue;
        for (uintptr_t bits = is_bitmap ? words[i] >> 1 : 1; bits; bits >>= 1, first++)
            if ((bits & 1) && is_openssl(first) == openssl)
                *first += base;
    }
}

/* With no symbol to look up, each is relative to the base, but for blanks that the linker left. */
static EARLY void apply_plain(uintptr_t base, bool openssl)
{
    const ElfW(Rela) *entries = (const ElfW(Rela) *)(base + dynamic_entry(DT_RELA));
    size_t count = dynamic_entry(DT_RELACOUNT);

    for (size_t i = 0; i < count; i++) {
        uintptr_t *place = (uintptr_t *)(base + entries[i].r_offset);

        if (is_openssl(place) == openssl)
            *place = base + (uintptr_t)entries[i].r_addend;
    }
}

static EARLY void apply(bool openssl)
{
    apply_packed((uintptr_t)__ehdr_start, openssl);
    apply_plain((uintptr_t)__ehdr_start, openssl);
}

static __attribute__((noinline)) EARLY int start(int argc, char **argv)
{
    return __real___libc_start_main(main, argc, argv);
}

/* The linker sends libc's entry code here. The address that it has for main() may be a stale one.
 */
EARLY int __wrap___libc_start_main(void *unusable, int argc, char **argv)
{
    (void)unusable;
    apply(false);
    __asm__ volatile("" ::: "memory");
    return start(argc, argv);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,*-int-to-ptr) */

int relocate_openssl(void)
{
    size_t size = (size_t)(openssl_constants_end - openssl_start);

    if (!has_openssl)
        apply(true);
    has_openssl = true;
    return mprotect(openssl_start, size, PROT_READ) < 0 ? -errno : 0;
}

/* The pages come back as they are in the file. A failure costs only the memory. */
void unrelocate_openssl(void)
{
    if (has_openssl)
        madvise(openssl_start, (size_t)(openssl_end - openssl_start), MADV_DONTNEED);
}

#endif
