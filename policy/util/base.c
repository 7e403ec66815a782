#include "policy/util/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DURATION_MAX (10.0 * 365 * 24 * 3600)

static void (*out_of_memory)(void);

void on_out_of_memory(void (*handler)(void))
{
    out_of_memory = handler;
}

static void *checked(void *memory)
{
    void (*handler)(void) = out_of_memory;

    if (!memory) {
        out_of_memory = NULL; /* It may run out too. */
        if (handler)
            handler();
        fputs("[agent-init] error: out of memory\n", stderr);
        _exit(EXIT_REFUSED);
    }
    return memory;
}

void *xalloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

char *xstrdup(const char *string)
{
    return checked(strdup(string));
}

char *xstrndup(const char *string, size_t length)
{
    return checked(strndup(string, length));
}

char *xformat(const char *format, ...)
{
    va_list args;
    char *string;

    va_start(args, format);
    if (vasprintf(&string, format, args) < 0)
        string = NULL;
    va_end(args);
    return checked(string);
}

/* The capacity is implied: an array is full whenever its count is a power of two. */
void *array_grow(void *array, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        array = checked(reallocarray(array, count ? count * 2 : 1, size));
    memset((char *)array + count * size, 0, size);
    return array;
}

void free_pointer(void *pointer_address)
{
    free(*(void **)pointer_address);
}

void string_wipe(char **string)
{
    if (*string)
        explicit_bzero(*string, strlen(*string));
    free(*string);
    *string = NULL;
}

void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);

    return length >= suffix_length && streq(string + length - suffix_length, suffix);
}

bool made_of(const char *string, const char *alphabet)
{
    return *string && !string[strspn(string, alphabet)];
}

bool is_variable_name(const char *name)
{
    return made_of(name, UPPERCASE LOWERCASE DIGITS "_") && !strchr(DIGITS, *name);
}

int word_index(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (streq(word, words[i]))
            return i;
    return -1;
}

bool parse_number(const char *string, uint64_t max, uint64_t *out)
{
    if (!made_of(string, DIGITS))
        return false;
    errno = 0;
    uint64_t number = strtoull(string, NULL, 10);
    if (errno || number > max)
        return false;
    *out = number;
    return true;
}

bool parse_duration(const char *string, double *seconds)
{
    static const char *const units[] = { "", "s", "ms", "m", "h", NULL };
    static const double scales[] = { 1, 1, 0.001, 60, 3600 };
    size_t length = strspn(string, DIGITS ".");
    int unit = word_index(string + length, units);
    char *end;
    double number = strtod(string, &end);

    if (length == 0 || end != string + length || unit < 0 || number * scales[unit] > DURATION_MAX)
        return false;
    *seconds = number * scales[unit];
    return true;
}

char *format_duration(double seconds)
{
    unsigned long long ms = (unsigned long long)(seconds * 1000 + 0.5);

    if (ms % 1000 || ms == 0)
        return xformat("%llums", ms);
    if (ms % 60000)
        return xformat("%llus", ms / 1000);
    return ms % 3600000 ? xformat("%llum", ms / 60000) : xformat("%lluh", ms / 3600000);
}

/* Only the latest star is ever retried, so no pattern takes exponential time. */
bool glob_match(const char *pattern, const char *string)
{
    const char *after_star = NULL, *retry = NULL;

    while (*string) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = string;
        } else if (*pattern == *string) {
            pattern++;
            string++;
        } else if (after_star) {
            pattern = after_star;
            string = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}
