#include "policy/util/node.h"

#include <stdlib.h>

struct node *node_new(struct node *parent, const char *key, enum node_type type, unsigned line)
{
    struct node *node = xalloc(sizeof(*node));

    node->type = type;
    node->line = line;
    node->key = key ? xstrdup(key) : NULL;
    node->parent = parent;
    if (parent) {
        node->index = parent->count;
        *APPEND(parent->items, parent->count) = node;
    }
    return node;
}

void node_free(struct node *node)
{
    if (!node)
        return;
    for (size_t i = 0; i < node->count; i++)
        node_free(node->items[i]);
    free(node->items);
    free(node->key);
    free(node->text);
    free(node);
}

void node_release(struct node **node)
{
    node_free(*node);
    *node = NULL;
}

static void add_path(struct text *out, const struct node *node)
{
    if (!node->parent)
        return;
    add_path(out, node->parent);
    text_puts(out, out->length ? "." : "");
    if (node->key)
        text_printf(out, "%.200s", node->key);
    else
        text_printf(out, "%zu", node->index);
}

static PRINTF(4, 0) void report(struct diags *diags, bool is_error, const struct node *node,
                                const char *format, va_list args)
{
    AUTO_TEXT struct text path = { 0 };

    add_path(&path, node);
    diag_add(diags, is_error, node->line, text_string(&path), format, args);
}

void node_error(struct diags *diags, const struct node *node, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    report(diags, true, node, format, args);
    va_end(args);
}

void node_warning(struct diags *diags, const struct node *node, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    report(diags, false, node, format, args);
    va_end(args);
}

static int compare_keys(const void *a, const void *b)
{
    const struct node *left = *(struct node *const *)a, *right = *(struct node *const *)b;
    int order = strcmp(left->key, right->key);

    return order ? order : left->index < right->index ? -1 : 1;
}

void node_reject_duplicates(const struct node *map, struct diags *diags)
{
    if (map->count < 2)
        return;
    AUTO_FREE struct node **sorted = xalloc(map->count * sizeof(struct node *));
    memcpy(sorted, map->items, map->count * sizeof(struct node *));
    qsort(sorted, map->count, sizeof(struct node *), compare_keys);
    for (size_t i = 1; i < map->count; i++) {
        if (streq(sorted[i]->key, sorted[i - 1]->key)) {
            node_error(diags, sorted[i], "duplicate key, also on line %u", sorted[i - 1]->line);
            diag_fix(diags, "keep one of the two, or merge them");
        }
    }
}

void node_write(struct json *json, const char *key, const struct node *node)
{
    if (node->type == NODE_LIST || node->type == NODE_MAP) {
        if (node->type == NODE_LIST)
            json_open_list(json, key);
        else
            json_open_map(json, key);
        for (size_t i = 0; i < node->count; i++)
            node_write(json, node->items[i]->key, node->items[i]);
        json_close(json);
    } else if (node->type == NODE_NUMBER) {
        json_real(json, key, node->number);
    } else if (node->type == NODE_BOOL) {
        json_bool(json, key, node->number != 0);
    } else {
        json_string(json, key, node->type == NODE_STRING ? node->text : NULL);
    }
}

const struct node *node_get(const struct node *map, const char *key)
{
    for (size_t i = 0; map && map->type == NODE_MAP && i < map->count; i++)
        if (streq(map->items[i]->key, key))
            return map->items[i];
    return NULL;
}

size_t node_count(const struct node *node)
{
    return node ? node->count : 0;
}

const char *node_string(const struct node *map, const char *key)
{
    const struct node *node = node_get(map, key);

    return node && node->type == NODE_STRING ? node->text : NULL;
}

int64_t node_number(const struct node *map, const char *key)
{
    const struct node *node = node_get(map, key);

    return node && node->number > -0x1p62 && node->number < 0x1p62 ? (int64_t)node->number : 0;
}

char *node_exact(const struct node *string)
{
    if (!string || string->type != NODE_STRING)
        return NULL;
    size_t length = strlen(string->text), kept = 0;
    char *bytes = xalloc(length + 1);
    for (size_t at = 0; at < length;) {
        uint32_t character = '?';
        size_t size = utf8_decode(string->text + at, length - at, &character);

        bytes[kept++] = (char)character;
        at += size ? size : 1;
    }
    return bytes;
}

void node_exact_strings(const struct node *list, struct strings *out)
{
    for (size_t i = 0; i < node_count(list); i++)
        if (list->items[i]->type == NODE_STRING)
            strings_adopt(out, node_exact(list->items[i]));
}

void node_ports(const struct node *list, struct ports *out)
{
    for (size_t i = 0; i < node_count(list); i++)
        if (list->items[i]->number >= 1 && list->items[i]->number <= UINT16_MAX)
            ports_add(out, (uint16_t)list->items[i]->number);
}
