#include "policy/util/json.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define REPLACEMENT_CHARACTER 0xfffd

static void add_unit(struct text *out, uint32_t unit)
{
    static const char hex[] = "0123456789abcdef";
    char escape[] = { '\\',          'u', hex[unit >> 12], hex[unit >> 8 & 15], hex[unit >> 4 & 15],
                      hex[unit & 15] };

    text_add(out, escape, sizeof(escape));
}

static void add_escape(struct text *out, uint32_t c)
{
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *special = c && c < 0x80 ? strchr(specials, (int)c) : NULL;

    if (special) {
        text_add(out, (char[]){ '\\', letters[special - specials] }, 2);
    } else if (c > 0xffff) {
        add_unit(out, 0xd7c0 + (c >> 10));
        add_unit(out, 0xdc00 + (c & 0x3ff));
    } else {
        add_unit(out, c);
    }
}

/* With `bytewise`, each byte stands as the character of that number. */
static void add_quoted(struct text *out, const char *bytes, size_t length, bool bytewise)
{
    size_t plain = 0;

    text_add(out, "\"", 1);
    for (size_t at = 0; at < length;) {
        uint32_t c = (uint8_t)bytes[at];

        if (c >= 0x20 && c < 0x7f && c != '"' && c != '\\') {
            at++;
            continue;
        }
        size_t size = bytewise ? 1 : utf8_decode(bytes + at, length - at, &c);
        text_add(out, bytes + plain, at - plain);
        add_escape(out, size ? c : REPLACEMENT_CHARACTER);
        at += size ? size : 1;
        plain = at;
    }
    text_add(out, bytes + plain, length - plain);
    text_add(out, "\"", 1);
}

static void new_line(struct json *json)
{
    if (!json->indent)
        return;
    text_add(json->out, "\n", 1);
    for (size_t i = 0; i < json->depth; i++)
        text_add(json->out, "  ", 2);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->depth > 0) {
        if (json->has_items)
            text_add(json->out, ",", 1);
        new_line(json);
    }
    json->has_items = true;
    if (key) {
        add_quoted(json->out, key, strlen(key), false);
        text_puts(json->out, json->indent ? ": " : ":");
    }
}

static void open_container(struct json *json, const char *key, const char brackets[2])
{
    assert(json->depth < JSON_DEPTH_MAX);
    begin_value(json, key);
    text_add(json->out, brackets, 1);
    json->closers[json->depth++] = brackets[1];
    json->has_items = false;
}

void json_open_map(struct json *json, const char *key)
{
    open_container(json, key, "{}");
}

void json_open_list(struct json *json, const char *key)
{
    open_container(json, key, "[]");
}

void json_close(struct json *json)
{
    json->depth--;
    if (json->has_items)
        new_line(json);
    text_add(json->out, &json->closers[json->depth], 1);
    json->has_items = true;
}

void json_raw(struct json *json, const char *key, const char *encoded)
{
    begin_value(json, key);
    text_puts(json->out, encoded);
}

void json_bytes(struct json *json, const char *key, const char *bytes, size_t length)
{
    begin_value(json, key);
    add_quoted(json->out, bytes, length, false);
}

void json_string(struct json *json, const char *key, const char *string)
{
    if (string)
        json_bytes(json, key, string, strlen(string));
    else
        json_raw(json, key, "null");
}

void json_exact(struct json *json, const char *key, const char *string)
{
    begin_value(json, key);
    if (string)
        add_quoted(json->out, string, strlen(string), true);
    else
        text_puts(json->out, "null");
}

void json_number(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key);
    text_printf(json->out, "%" PRId64, number);
}

/* 0.1 stays "0.1": more digits are spent only on a number that would not read back the same. */
void json_real(struct json *json, const char *key, double number)
{
    char spelled[32] = "null";

    for (int digits = DBL_DIG; isfinite(number) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(spelled, sizeof(spelled), "%.*g", digits, number);
        if (strtod(spelled, NULL) == number)
            break;
    }
    json_raw(json, key, spelled);
}

void json_bool(struct json *json, const char *key, bool value)
{
    json_raw(json, key, value ? "true" : "false");
}

void json_strings(struct json *json, const char *key, const struct strings *list)
{
    json_open_list(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_string(json, NULL, list->items[i]);
    json_close(json);
}

void json_exact_strings(struct json *json, const char *key, const struct strings *list)
{
    json_open_list(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_exact(json, NULL, list->items[i]);
    json_close(json);
}

void json_ports(struct json *json, const char *key, const struct ports *list)
{
    json_open_list(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_number(json, NULL, list->items[i]);
    json_close(json);
}
