/* A growing byte string. Zero is a valid empty one, and its data always ends with NUL. */
#pragma once

#include <stdarg.h>

#include "policy/util/base.h"

struct text {
    char *data;
    size_t length;
    size_t capacity;
};

#define AUTO_TEXT CLEANUP(text_free)

void text_add(struct text *text, const void *bytes, size_t length);
bool text_try_add(struct text *text, const void *bytes, size_t length); /* false if out of memory */
void text_puts(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) PRINTF(2, 3);
void text_vprintf(struct text *text, const char *format, va_list args) PRINTF(2, 0);

/* Adds `string` with everything that could steer a terminal or start a line spelled as \xNN. */
void text_puts_safe(struct text *text, const char *string);

const char *text_string(const struct text *text); /* "" when empty */
char *text_take(struct text *text);               /* The caller frees it. */
void text_cut(struct text *text, size_t length);  /* Keeps the first `length` bytes. */
void text_drop(struct text *text, size_t length); /* Removes the first `length` bytes. */
void text_free(struct text *text);
void text_wipe(struct text *text); /* Zeroes, then frees. */

/* Returns how many bytes the first character takes, or 0 if they are not UTF-8. */
size_t utf8_decode(const char *bytes, size_t length, uint32_t *character);

/* As one word for a shell. The caller frees it. */
char *shell_quote(const char *word);
