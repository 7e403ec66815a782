#include "policy/util/lists.h"

#include <stdlib.h>

void strings_adopt(struct strings *list, char *string)
{
    if (!list->items)
        list->items = array_grow(NULL, 0, sizeof(char *));
    list->items[list->count++] = string;
    list->items = array_grow(list->items, list->count, sizeof(char *));
}

void strings_add(struct strings *list, const char *string)
{
    strings_adopt(list, xstrdup(string));
}

void strings_add_all(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

void strings_split(struct strings *list, const char *string, const char *separators)
{
    while (*(string += strspn(string, separators))) {
        size_t length = strcspn(string, separators);

        strings_adopt(list, xstrndup(string, length));
        string += length;
    }
}

void strings_remove(struct strings *list, size_t index)
{
    free(list->items[index]);
    memmove(&list->items[index], &list->items[index + 1], (list->count - index) * sizeof(char *));
    list->count--;
}

bool strings_has(const struct strings *list, const char *string)
{
    return list->count && word_index(string, (const char *const *)list->items) >= 0;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_strings);
}

void strings_sort_unique(struct strings *list)
{
    size_t kept = 1;

    if (list->count == 0)
        return;
    strings_sort(list);
    for (size_t i = 1; i < list->count; i++) {
        if (streq(list->items[i], list->items[kept - 1]))
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    list->items[kept] = NULL;
}

bool strings_has_sorted(const struct strings *list, const char *string)
{
    return list->count &&
           bsearch(&string, list->items, list->count, sizeof(char *), compare_strings);
}

void strings_join(struct text *out, const struct strings *list, const char *separator)
{
    for (size_t i = 0; i < list->count; i++) {
        text_puts(out, i ? separator : "");
        text_puts(out, list->items[i]);
    }
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){ 0 };
}

void strings_wipe(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        explicit_bzero(list->items[i], strlen(list->items[i]));
    strings_free(list);
}

static size_t port_position(const struct ports *list, uint16_t port)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (list->items[middle] < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ports_has(const struct ports *list, uint16_t port)
{
    size_t at = port_position(list, port);

    return at < list->count && list->items[at] == port;
}

void ports_add(struct ports *list, uint16_t port)
{
    size_t at = port_position(list, port);

    if (ports_has(list, port))
        return;
    list->items = array_grow(list->items, list->count, sizeof(port));
    memmove(&list->items[at + 1], &list->items[at], (list->count - at) * sizeof(port));
    list->items[at] = port;
    list->count++;
}

void ports_add_all(struct ports *list, const struct ports *more)
{
    for (size_t i = 0; i < more->count; i++)
        ports_add(list, more->items[i]);
}

void ports_join(struct text *out, const struct ports *list)
{
    for (size_t i = 0; i < list->count; i++)
        text_printf(out, "%s%u", i ? ", " : "", list->items[i]);
}

void ports_free(struct ports *list)
{
    free(list->items);
    *list = (struct ports){ 0 };
}

bool parse_port(const char *string, uint16_t *out)
{
    uint64_t number;

    if (!parse_number(string, UINT16_MAX, &number) || number == 0)
        return false;
    *out = (uint16_t)number;
    return true;
}
