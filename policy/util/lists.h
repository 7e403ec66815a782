/* Lists of strings and of ports. Zero is a valid empty list, and each owns its items. */
#pragma once

#include "policy/util/text.h"

struct strings {
    char **items; /* NULL follows the last, so it can serve as argv or envp. */
    size_t count;
};

#define AUTO_STRINGS CLEANUP(strings_free)

void strings_add(struct strings *list, const char *string);
void strings_adopt(struct strings *list, char *string); /* The list will free it. */
void strings_add_all(struct strings *list, const struct strings *more);
void strings_split(struct strings *list, const char *string, const char *separators);
void strings_remove(struct strings *list, size_t index);
bool strings_has(const struct strings *list, const char *string);
void strings_sort(struct strings *list);
void strings_sort_unique(struct strings *list);
bool strings_has_sorted(const struct strings *list, const char *string);
void strings_join(struct text *out, const struct strings *list, const char *separator);
void strings_free(struct strings *list);
void strings_wipe(struct strings *list); /* Zeroes, then frees. */

/* Ascending, without repeats. */
struct ports {
    uint16_t *items;
    size_t count;
};

void ports_add(struct ports *list, uint16_t port);
void ports_add_all(struct ports *list, const struct ports *more);
bool ports_has(const struct ports *list, uint16_t port);
void ports_join(struct text *out, const struct ports *list);
void ports_free(struct ports *list);
bool parse_port(const char *string, uint16_t *out);
