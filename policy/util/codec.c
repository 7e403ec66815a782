#include "policy/util/codec.h"

#include <math.h>

void codec_require(struct codec *codec, const char *key, bool is_valid)
{
    if (codec->action == CODEC_READ && !is_valid && !codec->fault)
        codec->fault = key;
}

/* NULL unless we are reading, and the key has a value of that type. */
static const struct node *find(struct codec *codec, const char *key, enum node_type type)
{
    const struct node *node = node_get(codec->map, key);

    codec_require(codec, key, node && node->type == type);
    return node && node->type == type ? node : NULL;
}

static void visit(struct codec *codec, const char *key, const struct node *map, coder *fields,
                  void *value)
{
    const struct node *outer = codec->map;

    if (codec->action == CODEC_WRITE)
        json_open_map(codec->json, key);
    codec->map = map;
    fields(codec, value);
    codec->map = outer;
    if (codec->action == CODEC_WRITE)
        json_close(codec->json);
}

void codec_write(struct json *json, const char *key, coder *fields, const void *value)
{
    visit(&(struct codec){ CODEC_WRITE, .json = json }, key, NULL, fields, (void *)value);
}

const char *codec_read(const struct node *map, coder *fields, void *value)
{
    struct codec codec = { CODEC_READ, .map = map };

    fields(&codec, value);
    return codec.fault;
}

void codec_free(coder *fields, void *value)
{
    fields(&(struct codec){ .action = CODEC_FREE }, value);
}

void codec_map(struct codec *codec, const char *key, coder *fields, void *value)
{
    visit(codec, key, find(codec, key, NODE_MAP), fields, value);
}

void *codec_list(struct codec *codec, const char *key, void *array, size_t *count, size_t size,
                 coder *fields)
{
    const struct node *list = find(codec, key, NODE_LIST);

    while (*count < node_count(list))
        array = array_grow(array, (*count)++, size);
    if (codec->action == CODEC_WRITE)
        json_open_list(codec->json, key);
    for (size_t i = 0; i < *count; i++)
        visit(codec, NULL, list ? list->items[i] : NULL, fields, (char *)array + i * size);
    if (codec->action == CODEC_WRITE)
        json_close(codec->json);
    if (codec->action != CODEC_FREE)
        return array;
    free_pointer(&array);
    *count = 0;
    return NULL;
}

int64_t codec_number(struct codec *codec, const char *key, int64_t value, int64_t min, int64_t max)
{
    const struct node *node = find(codec, key, NODE_NUMBER);
    bool fits = node && node->number >= (double)min && node->number <= (double)max;

    if (codec->action == CODEC_WRITE)
        json_number(codec->json, key, value);
    codec_require(codec, key, fits);
    return fits ? node_number(codec->map, key) : value;
}

int codec_version(struct codec *codec, int current)
{
    if (codec->action == CODEC_READ && !node_get(codec->map, VERSION_KEY))
        return 1;
    return (int)codec_number(codec, VERSION_KEY, current, 1, current);
}

void codec_bool(struct codec *codec, const char *key, bool *value)
{
    if (codec->action == CODEC_WRITE)
        json_bool(codec->json, key, *value);
    else if (find(codec, key, NODE_BOOL))
        *value = node_number(codec->map, key);
}

void codec_real(struct codec *codec, const char *key, double *value)
{
    const struct node *node = find(codec, key, NODE_NUMBER);
    bool fits = node && node->number >= 0 && isfinite(node->number);

    if (codec->action == CODEC_WRITE)
        json_real(codec->json, key, *value);
    codec_require(codec, key, fits);
    *value = fits ? node->number : *value;
}

void codec_string(struct codec *codec, const char *key, char **value)
{
    if (codec->action == CODEC_WRITE)
        json_exact(codec->json, key, *value);
    else if (codec->action == CODEC_READ)
        *value = node_exact(find(codec, key, NODE_STRING));
    else
        string_wipe(value);
}

void codec_optional(struct codec *codec, const char *key, char **value)
{
    const struct node *node = node_get(codec->map, key);

    if (!node || node->type != NODE_NULL)
        codec_string(codec, key, value);
}

void codec_strings(struct codec *codec, const char *key, struct strings *value)
{
    const struct node *list = find(codec, key, NODE_LIST);

    if (codec->action == CODEC_WRITE)
        json_exact_strings(codec->json, key, value);
    else if (codec->action == CODEC_FREE)
        strings_wipe(value);
    node_exact_strings(list, value);
    codec_require(codec, key, value->count == node_count(list));
}

void codec_ports(struct codec *codec, const char *key, struct ports *value)
{
    if (codec->action == CODEC_WRITE)
        json_ports(codec->json, key, value);
    else if (codec->action == CODEC_FREE)
        ports_free(value);
    node_ports(find(codec, key, NODE_LIST), value);
}
