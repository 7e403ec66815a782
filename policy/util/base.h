/* Allocation, scope clean-up and string tests that everything else builds on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* agent-init itself refused or failed, as distinct from the command it runs. */
#define EXIT_REFUSED 125

#define COUNT_OF(array)       (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format, first) __attribute__((__format__(printf, format, first)))
#define CLEANUP(function)     __attribute__((cleanup(function)))
#define AUTO_FREE             CLEANUP(free_pointer)
#define AUTO_CLOSE            CLEANUP(close_fd)

/* These exit with EXIT_REFUSED rather than return NULL, having called the handler if one is set. */
void on_out_of_memory(void (*handler)(void));
void *xalloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *string) __attribute__((returns_nonnull));
char *xstrndup(const char *string, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* Grows `array` by one zeroed element and yields a pointer to it. Earlier pointers go stale. */
#define APPEND(array, count)                                                                       \
    ((array) = array_grow((array), (count), sizeof(__typeof__(*(array)))), &(array)[(count)++])
void *array_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

void free_pointer(void *pointer_address);
void string_wipe(char **string); /* Zeroes and frees it, and leaves NULL behind. */
void close_fd(int *fd);          /* Leaves -1 behind and errno as it was. */

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

bool ends_with(const char *string, const char *suffix);

#define DIGITS    "0123456789"
#define LOWERCASE "abcdefghijklmnopqrstuvwxyz"
#define UPPERCASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Whether `string` is not empty and has only characters of `alphabet`. */
bool made_of(const char *string, const char *alphabet);
bool is_variable_name(const char *name);

/* `words` ends with NULL. Returns -1 when `word` is not among them. */
int word_index(const char *word, const char *const *words);

/* Plain decimal digits, no sign or space, at most `max`. */
bool parse_number(const char *string, uint64_t max, uint64_t *out);

/* "500ms", "30s", "5m", "2h" or bare seconds; the number may have a fraction. */
bool parse_duration(const char *string, double *seconds);
char *format_duration(double seconds); /* The caller frees it. */

/* Berth's glob: `*` is any run of characters and all else is literal. */
bool glob_match(const char *pattern, const char *string);
