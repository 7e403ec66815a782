/* What is wrong with a file: every fault, each with its place, its cause and a fix. */
#pragma once

#include "policy/util/json.h"

struct diag {
    bool is_error;
    char *file;
    unsigned line; /* 0 for the file as a whole */
    char *path;    /* such as "exports.0.input.a"; may be empty */
    char *cause;
    char *fix;
};

struct diags {
    const char *file; /* Borrowed. New entries are about this file. */
    struct diag *items;
    size_t count;
    size_t errors; /* These two also count entries too many to keep. */
    size_t warnings;
    bool last_kept;
};

#define AUTO_DIAGS CLEANUP(diags_free)

void diag_add(struct diags *diags, bool is_error, unsigned line, const char *path,
              const char *format, va_list args) PRINTF(5, 0);
void diag_error(struct diags *diags, unsigned line, const char *path, const char *format, ...)
    PRINTF(4, 5);
void diag_warning(struct diags *diags, unsigned line, const char *path, const char *format, ...)
    PRINTF(4, 5);
void diag_fix(struct diags *diags, const char *format, ...) PRINTF(2, 3); /* of the last entry */

/* Puts each file's entries from `first` on in the order of their lines. */
void diags_sort(struct diags *diags, size_t first);

/* "file:line: path: cause", not yet made safe for a terminal. */
void diag_format(struct text *out, const struct diag *diag);
void diags_write(struct json *json, const char *key, const struct diags *diags, bool errors);
void diags_free(struct diags *diags);

/* The entry of the NULL-ended `words` that `word` is most likely a slip for, or NULL. */
const char *near_miss(const char *word, const char *const *words);
