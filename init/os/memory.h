/* Files in memory, and random bytes. Failure is a negative errno. */
#pragma once

#include <stddef.h>

/* Returns a descriptor, close-on-exec and positioned at the start. */
int memory_file(const char *name, const void *bytes, size_t length);

int random_bytes(void *bytes, size_t length);
int random_letters(char *letters, size_t length); /* and digits; adds no NUL */
