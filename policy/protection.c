#include "policy/protection.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "policy/util/file.h"

/* The characters beyond ASCII that ext4, APFS or HFS+ take for ASCII letters, or for nothing. None
 * becomes longer. */
static const struct {
    uint32_t first, last;
    const char *plain;
} foldings[] = {
    { 0xdf, 0xdf, "ss" },     { 0x17f, 0x17f, "s" },     { 0x1e9e, 0x1e9e, "ss" },
    { 0x212a, 0x212a, "k" },  { 0xfb00, 0xfb00, "ff" },  { 0xfb01, 0xfb01, "fi" },
    { 0xfb02, 0xfb02, "fl" }, { 0xfb03, 0xfb03, "ffi" }, { 0xfb04, 0xfb04, "ffl" },
    { 0xfb05, 0xfb06, "st" }, { 0xad, 0xad, "" },        { 0x200b, 0x200f, "" },
    { 0x202a, 0x202e, "" },   { 0x2060, 0x206f, "" },    { 0xfe00, 0xfe0f, "" },
    { 0xfeff, 0xfeff, "" },
};

/* Returns NULL for a character that stays as it is. */
static const char *fold_wide(const char *bytes, size_t *length)
{
    uint32_t character = 0;

    *length = utf8_decode(bytes, strnlen(bytes, 4), &character);
    for (size_t i = 0; *length && i < COUNT_OF(foldings); i++)
        if (character >= foldings[i].first && character <= foldings[i].last)
            return foldings[i].plain;
    return NULL;
}

/* What does not fit is left off. A rule that covers the beginning covers the whole. */
static void fold(char *out, size_t size, const char *text)
{
    const char *end = out + size - sizeof("ffi");

    while (*text && out < end) {
        size_t length = 0;
        const char *plain = *text & 0x80 ? fold_wide(text, &length) : NULL;

        if (plain) {
            out = stpcpy(out, plain);
            text += length;
        } else {
            *out++ = *text >= 'A' && *text <= 'Z' ? (char)(*text - 'A' + 'a') : *text;
            text++;
        }
    }
    *out = '\0';
}

#define KEY_SIZE      (PATH_MAX + 8)
#define NAME_KEY_SIZE (4 * NAME_MAX + 8) /* Some file systems count characters, not bytes. */

bool name_matches_any(const char *const *patterns, const char *name)
{
    char pattern[NAME_KEY_SIZE], key[NAME_KEY_SIZE];

    fold(key, sizeof(key), name);
    for (; *patterns; patterns++) {
        /* A walk asks this of every name in a tree, and the first character settles most. */
        if (isalnum((unsigned char)**patterns) ? tolower((unsigned char)**patterns) != key[0]
                                               : **patterns == '.' && key[0] != '.')
            continue;
        fold(pattern, sizeof(pattern), *patterns);
        if (glob_match(pattern, key))
            return true;
    }
    return false;
}

bool name_matches(const char *pattern, const char *name)
{
    return name_matches_any((const char *[]){ pattern, NULL }, name);
}

static bool is_exception(const struct path_rule *rule, const char *key)
{
    char exception[NAME_KEY_SIZE];

    for (size_t i = 0; i < rule->exceptions.count; i++) {
        fold(exception, sizeof(exception), rule->exceptions.items[i]);
        if (streq(exception, key))
            return true;
    }
    return false;
}

/* `rest` is folded, and its first segment is an entry of the rule's folder. */
static bool matches_entry(const struct path_rule *rule, const char *leaf, const char *rest)
{
    size_t length = strcspn(rest, "/");
    char name[NAME_KEY_SIZE];

    if (!rule->is_pattern)
        return strncmp(leaf, rest, length) == 0 && !leaf[length];
    length = smaller(length, sizeof(name) - 1);
    memcpy(name, rest, length);
    name[length] = '\0';
    return glob_match(leaf, name) && !is_exception(rule, name);
}

/* `key` is "" for the root folder, and otherwise starts with a slash. */
static struct bearing bear(const struct path_rule *rule, const char *key)
{
    const char *own = rule->key;
    struct bearing bearing = { 0 };

    for (; *key; bearing.depth++) {
        const char *next = strchr(own + 1, '/');

        if (!next) {
            bearing.rule = matches_entry(rule, own + 1, key + 1) ? rule : NULL;
            return bearing;
        }
        size_t length = (size_t)(next - own);
        if (strncmp(own, key, length) != 0 || (key[length] && key[length] != '/'))
            return bearing;
        own = next;
        key += length;
    }
    bearing.below = rule;
    return bearing;
}

static void merge(struct bearing *all, const struct bearing *one)
{
    all->rule = all->rule ? all->rule : one->rule;
    all->below = all->below ? all->below : one->below;
    all->depth = all->depth > one->depth ? all->depth : one->depth;
}

struct placement protection_place(const struct protection *protection, const char *path)
{
    struct placement placement = { 0 };
    char key[KEY_SIZE];

    fold(key, sizeof(key), streq(path, "/") ? "" : path);
    for (size_t i = 0; i < protection->rule_count; i++) {
        struct bearing bearing = bear(&protection->rules[i], key);

        merge(&placement.write, &bearing);
        if (protection->rules[i].hides)
            merge(&placement.read, &bearing);
    }
    for (size_t i = 0; i < protection->roots.count; i++) {
        const char *root = protection->roots.items[i];

        if (path_within(path, root) && (!placement.root || path_within(placement.root, root)))
            placement.root = root;
    }
    return placement;
}

bool protection_add(struct protection *protection, const struct path_rule *rule)
{
    char key[KEY_SIZE];

    for (size_t i = 0; i < protection->rule_count; i++) {
        const struct path_rule *old = &protection->rules[i];

        if (streq(old->path, rule->path) && old->is_pattern == rule->is_pattern &&
            old->hides == rule->hides && !old->exceptions.count)
            return false;
    }
    fold(key, sizeof(key), rule->path);
    struct path_rule *copy = APPEND(protection->rules, protection->rule_count);
    copy->path = xstrdup(rule->path);
    copy->is_pattern = rule->is_pattern;
    strings_add_all(&copy->exceptions, &rule->exceptions);
    copy->is_from_set = rule->is_from_set;
    copy->hides = rule->hides;
    copy->origin = xstrdup(rule->origin);
    copy->key = xstrdup(key);
    return true;
}

static void code_rule(struct codec *codec, void *value)
{
    struct path_rule *rule = value;

    codec_string(codec, "path", &rule->path);
    codec_bool(codec, "isPattern", &rule->is_pattern);
    codec_strings(codec, "exceptions", &rule->exceptions);
    codec_bool(codec, "hides", &rule->hides);
    codec_string(codec, "origin", &rule->origin);
    codec_bool(codec, "isFromSet", &rule->is_from_set);
    codec_string(codec, "key", &rule->key);
    codec_require(codec, "key", rule->key && rule->key[0] == '/');
}

void protection_coder(struct codec *codec, void *value)
{
    struct protection *protection = value;

    CODEC_LIST(codec, "rules", protection->rules, protection->rule_count, code_rule);
    codec_strings(codec, "roots", &protection->roots);
    codec_strings(codec, "projects", &protection->projects);
    codec_strings(codec, "sets", &protection->sets);
    CODEC_NUMBER(codec, "means", protection->means, 0, PROTECTION_MEANS_COUNT - 1);
}

bool protection_hides(const struct protection *protection)
{
    for (size_t i = 0; i < protection->rule_count; i++)
        if (protection->rules[i].hides)
            return true;
    return false;
}

size_t path_prefix_length(const char *path, size_t depth)
{
    size_t length = 0;

    for (; depth && path[length]; depth--)
        length += 1 + strcspn(path + length + 1, "/");
    return length;
}
