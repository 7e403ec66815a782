/* A struct as JSON, for our own processes. One function, a coder, names the struct's fields, and
 * serves to write, read and free it, so the three cannot disagree. A missing key is a fault. */
#pragma once

#include "policy/util/node.h"

struct codec {
    enum {
        CODEC_WRITE,
        CODEC_READ,
        CODEC_FREE
    } action;
    struct json *json;
    const struct node *map; /* being read */
    const char *fault;      /* the first key that was missing or wrong */
};

typedef void coder(struct codec *codec, void *value);

void codec_write(struct json *json, const char *key, coder *fields, const void *value);

/* Fills a zeroed `value`. Returns NULL, or the key at fault. Call codec_free() either way. */
const char *codec_read(const struct node *map, coder *fields, void *value);
void codec_free(coder *fields, void *value); /* Wipes each string. */

/* The rest is for coders. */
#define VERSION_KEY "formatVersion"

/* Returns the version in hand. An absent one is 1, and one above `current` is a fault. */
int codec_version(struct codec *codec, int current);
void codec_require(struct codec *codec, const char *key, bool is_valid); /* when reading */

void codec_bool(struct codec *codec, const char *key, bool *value);
void codec_real(struct codec *codec, const char *key, double *value);  /* finite, and not below 0 */
void codec_string(struct codec *codec, const char *key, char **value); /* any bytes but NUL */
void codec_optional(struct codec *codec, const char *key, char **value); /* the same, or NULL */
void codec_strings(struct codec *codec, const char *key, struct strings *value);
void codec_ports(struct codec *codec, const char *key, struct ports *value);
void codec_map(struct codec *codec, const char *key, coder *fields, void *value);

/* A field of any integer type, and an array that grows by APPEND(). */
#define CODEC_NUMBER(codec, key, field, min, max)                                                  \
    ((field) = (__typeof__(field))codec_number(codec, key, (int64_t)(field), min, max))
#define CODEC_FD(codec, key, field) CODEC_NUMBER(codec, key, field, -1, INT32_MAX)
#define CODEC_LIST(codec, key, array, count, fields)                                               \
    ((array) = codec_list(codec, key, array, &(count), sizeof(*(array)), fields))

int64_t codec_number(struct codec *codec, const char *key, int64_t value, int64_t min, int64_t max);
void *codec_list(struct codec *codec, const char *key, void *array, size_t *count, size_t size,
                 coder *fields);
