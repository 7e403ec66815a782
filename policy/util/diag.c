#include "policy/util/diag.h"

#include <ctype.h>
#include <stdlib.h>

/* Of each severity, so that a flood of warnings cannot push out an error. */
#define DIAGS_KEPT 500
#define WORD_MAX   40

void diag_add(struct diags *diags, bool is_error, unsigned line, const char *path,
              const char *format, va_list args)
{
    size_t *counter = is_error ? &diags->errors : &diags->warnings;
    struct text cause = { 0 };

    diags->last_kept = ++*counter <= DIAGS_KEPT;
    if (!diags->last_kept)
        return;
    text_vprintf(&cause, format, args);
    *APPEND(diags->items, diags->count) = (struct diag){
        .is_error = is_error,
        .file = xstrdup(diags->file ? diags->file : ""),
        .line = line,
        .path = xstrdup(path),
        .cause = text_take(&cause),
    };
}

void diag_error(struct diags *diags, unsigned line, const char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    diag_add(diags, true, line, path, format, args);
    va_end(args);
}

void diag_warning(struct diags *diags, unsigned line, const char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    diag_add(diags, false, line, path, format, args);
    va_end(args);
}

void diag_fix(struct diags *diags, const char *format, ...)
{
    struct text fix = { 0 };
    va_list args;

    if (!diags->last_kept)
        return;
    va_start(args, format);
    text_vprintf(&fix, format, args);
    va_end(args);
    free(diags->items[diags->count - 1].fix);
    diags->items[diags->count - 1].fix = text_take(&fix);
}

void diags_sort(struct diags *diags, size_t first)
{
    for (size_t i = first + 1; i < diags->count; i++) {
        struct diag moved = diags->items[i], *at = &diags->items[i];

        for (; at > diags->items + first && at[-1].line > moved.line &&
               streq(at[-1].file, moved.file);
             at--)
            *at = at[-1];
        *at = moved;
    }
    diags->last_kept = false;
}

void diag_format(struct text *out, const struct diag *diag)
{
    text_puts(out, diag->file);
    if (diag->line)
        text_printf(out, ":%u", diag->line);
    if (*diag->path)
        text_printf(out, ": %s", diag->path);
    text_printf(out, ": %s%s", diag->is_error ? "" : "warning: ", diag->cause);
}

void diags_write(struct json *json, const char *key, const struct diags *diags, bool errors)
{
    json_open_list(json, key);
    for (size_t i = 0; i < diags->count; i++) {
        const struct diag *diag = &diags->items[i];

        if (diag->is_error != errors)
            continue;
        json_open_map(json, NULL);
        json_string(json, "file", diag->file);
        json_number(json, "line", diag->line);
        json_string(json, "path", diag->path);
        json_string(json, "cause", diag->cause);
        json_string(json, "fix", diag->fix);
        json_close(json);
    }
    json_close(json);
}

void diags_free(struct diags *diags)
{
    for (size_t i = 0; i < diags->count; i++) {
        free(diags->items[i].file);
        free(diags->items[i].path);
        free(diags->items[i].cause);
        free(diags->items[i].fix);
    }
    free(diags->items);
    *diags = (struct diags){ 0 };
}

/* Insertions, deletions, substitutions and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
            size_t best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *near_miss(const char *word, const char *const *words)
{
    size_t length = strlen(word), limit = length < 6 ? 2 : length < 10 ? 3 : 4;
    const char *best = NULL;

    for (; *words && length <= WORD_MAX; words++) {
        size_t other = smaller(strlen(*words), WORD_MAX);

        if (starts_with(*words, word) && (*words)[length] == '_')
            return *words;
        if (other >= length + limit || length >= other + limit)
            continue;
        size_t distance = edit_distance(word, length, *words, other);
        if (distance < limit) {
            limit = distance;
            best = *words;
        }
    }
    return best;
}
