/* Writes JSON, keys in the order given. The output is pure ASCII whatever bytes go in, so it is
 * safe on a terminal and in a line-based log. Inside a list, and at the top, `key` is NULL. */
#pragma once

#include "policy/util/lists.h"

#define JSON_DEPTH_MAX 48

struct json {
    struct text *out;
    bool indent; /* two spaces and one value a line, as Berth writes a policy */
    unsigned depth;
    bool has_items;
    char closers[JSON_DEPTH_MAX];
};

void json_open_map(struct json *json, const char *key);
void json_open_list(struct json *json, const char *key);
void json_close(struct json *json);

void json_string(struct json *json, const char *key, const char *string); /* NULL gives null. */
void json_bytes(struct json *json, const char *key, const char *bytes, size_t length);
void json_number(struct json *json, const char *key, int64_t number);
void json_real(struct json *json, const char *key, double number); /* NaN and infinity give null. */
void json_bool(struct json *json, const char *key, bool value);
void json_raw(struct json *json, const char *key, const char *encoded);
void json_strings(struct json *json, const char *key, const struct strings *list);
void json_ports(struct json *json, const char *key, const struct ports *list);

/* A string of any bytes but NUL, such as a path or a variable, which node_exact() restores. */
void json_exact(struct json *json, const char *key, const char *string);
void json_exact_strings(struct json *json, const char *key, const struct strings *list);
