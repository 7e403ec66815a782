/* musl's malloc() maps and unmaps a page or two whenever a size comes into use or goes out of it,
 * and that is slow. The linker sends those calls here, where a small pool serves them.
 * The allocator and its checks are unchanged, and a page is wiped when it is given back. */
#pragma once

#include <sys/types.h>

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
void *__wrap___mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __wrap_munmap(void *address, size_t size);
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
