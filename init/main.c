#include <ev.h> /* before elf.h, which defines EV_NONE */

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "init/cli/modes.h"
#include "init/helpers/dispatch.h"
#include "init/ipc/helper_table.h"
#include "init/log/refuse.h"

#ifdef SANITIZED
/* A plan lives as long as its process and is never freed, so there is no check for leaks at exit.
 * Each helper asks for one as it ends. */
const char *__asan_default_options(void); /* NOLINT(*-reserved-identifier,cert-dcl*) */
const char *__asan_default_options(void)  /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    return "leak_check_at_exit=0";
}
#endif

/* This is a dynamic loader's job, and musl's static start-up code leaves it undone. */
static int protect_relocations(struct dl_phdr_info *self, size_t size, void *unused)
{
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);

    (void)size, (void)unused;
    for (const ElfW(Phdr) *part = self->dlpi_phdr; part < self->dlpi_phdr + self->dlpi_phnum;
         part++) {
        uintptr_t start = (self->dlpi_addr + part->p_vaddr) & page_mask;
        uintptr_t end = (self->dlpi_addr + part->p_vaddr + part->p_memsz) & page_mask;

        if (part->p_type == PT_GNU_RELRO) /* NOLINTNEXTLINE(*-int-to-ptr) */
            must(mprotect((void *)start, end - start, PROT_READ), "protect the relocations");
    }
    return 1;
}

int main(int argc, char **argv)
{
    static struct invocation invocation;

    dl_iterate_phdr(protect_relocations, NULL);
    if (argc == 3 && streq(argv[1], HELPER_FLAG))
        helper_main(argv[2]);
    options_parse(&invocation, argc > 0 ? argv + 1 : argv);
    return invocation_run(&invocation);
}
