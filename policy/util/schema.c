#include "policy/util/schema.h"

#include <inttypes.h>

const struct node *require_key(const struct node *map, const char *key, const char *example,
                               struct diags *diags)
{
    const struct node *node = node_get(map, key);

    if (!node) {
        struct node absent = { .line = map->line,
                               .parent = (struct node *)map,
                               .key = (char *)key };

        node_error(diags, &absent, "is required");
        diag_fix(diags, "add %s", example);
    }
    return node;
}

bool expect_type(const struct node *node, enum node_type type, struct diags *diags)
{
    static const char *const names[] = { "empty",    "a boolean", "a number",
                                         "a string", "a list",    "a map" };
    static const char *const fixes[] = {
        [NODE_BOOL] = "write true or false, without quotes",
        [NODE_NUMBER] = "write a number, without quotes",
        [NODE_STRING] = "write it as one string, in quotes",
        [NODE_LIST] = "write a list such as [a, b], or [] for none",
        [NODE_MAP] = "write key: value pairs, or {} for none",
    };

    if (!node || node->type == type)
        return node != NULL;
    node_error(diags, node, "must be %s, but is %s", names[type], names[node->type]);
    if (type == NODE_STRING && node->type == NODE_MAP)
        diag_fix(diags, "remove the space after the colon, or put the whole value in quotes");
    else if (node->type == NODE_NULL && type < NODE_LIST)
        diag_fix(diags, "give it a value, or remove it");
    else
        diag_fix(diags, "%s", fixes[type]);
    return false;
}

bool expect_entries(const struct node *node, struct diags *diags)
{
    if (!expect_type(node, NODE_LIST, diags))
        return false;
    if (node->count > ENTRIES_MAX) {
        node_error(diags, node, "has %zu entries; the limit is %d", node->count, ENTRIES_MAX);
        diag_fix(diags, "cover several with one folder or one * pattern");
    }
    return node->count <= ENTRIES_MAX;
}

bool expect_true(const struct node *node, struct diags *diags)
{
    return expect_type(node, NODE_BOOL, diags) && node->number != 0;
}

bool expect_integer(const struct node *node, int64_t min, int64_t max, struct diags *diags)
{
    if (!expect_type(node, NODE_NUMBER, diags))
        return false;
    if (node->number >= (double)min && node->number <= (double)max &&
        node->number == (double)(int64_t)node->number)
        return true;
    node_error(diags, node, "%s is out of range or not whole", node->text);
    diag_fix(diags, "write a whole number from %" PRId64 " to %" PRId64, min, max);
    return false;
}

bool expect_duration(const struct node *node, double *seconds, struct diags *diags)
{
    if (!node)
        return false;
    if (node->text && parse_duration(node->text, seconds) && *seconds >= 0.001)
        return true;
    node_error(diags, node, "is not a length of time from 1 ms to 10 years");
    diag_fix(diags, "write it like 500ms, 30s, 5m or 2h");
    return false;
}

static void suggest(const char *word, const char *const *words, struct diags *diags)
{
    const char *meant = near_miss(word, words);
    AUTO_TEXT struct text all = { 0 };

    for (size_t i = 0; words[i]; i++)
        text_printf(&all, "%s%s", i ? ", " : "", words[i]);
    if (meant)
        diag_fix(diags, "did you mean \"%s\"?", meant);
    else
        diag_fix(diags, "use one of: %s", text_string(&all));
}

int expect_word(const struct node *node, const char *const *words, struct diags *diags)
{
    if (!expect_type(node, NODE_STRING, diags))
        return -1;
    int index = word_index(node->text, words);
    if (index < 0) {
        node_error(diags, node, "\"%s\" is not a known value", node->text);
        suggest(node->text, words, diags);
    }
    return index;
}

void expect_strings(const struct node *list, struct strings *out, const char *(*vet)(const char *),
                    const char *fix, struct diags *diags)
{
    if (!expect_type(list, NODE_LIST, diags))
        return;
    for (size_t i = 0; i < list->count; i++) {
        const struct node *item = list->items[i];

        if (!expect_type(item, NODE_STRING, diags))
            continue;
        const char *fault = vet ? vet(item->text) : NULL;
        if (fault) {
            node_error(diags, item, "\"%s\" %s", item->text, fault);
            diag_fix(diags, "%s", fix);
        } else if (out) {
            strings_add(out, item->text);
        }
    }
}

static const char *variable_fault(const char *name)
{
    return is_variable_name(name) ? NULL : "is not the name of a variable";
}

void expect_variables(const struct node *list, struct strings *out, struct diags *diags)
{
    expect_strings(list, out, variable_fault, "use letters, digits and _, and no digit first",
                   diags);
}

void warn_of_slips(const struct node *node, struct diags *diags)
{
    static const struct {
        const char *bytes, *name;
    } lookalikes[] = {
        { "\u00a0", "a no-break space" },   { "\u200b", "a zero-width space" },
        { "\ufeff", "a zero-width space" }, { "\u201c", "a curly quote" },
        { "\u201d", "a curly quote" },      { "\u2018", "a curly quote" },
    };

    for (size_t i = 0; i < node->count; i++)
        if (!node->items[i]->key || !streq(node->items[i]->key, "message"))
            warn_of_slips(node->items[i], diags);
    if (node->is_folded) {
        node_warning(diags, node, "\"%s\" is one value, joined from several lines", node->text);
        diag_fix(diags, "start each entry with a dash, and line the dashes up");
    }
    for (size_t i = 0; node->text && i < COUNT_OF(lookalikes); i++) {
        if (strstr(node->text, lookalikes[i].bytes)) {
            node_warning(diags, node, "\"%s\" holds %s, which is taken literally", node->text,
                         lookalikes[i].name);
            diag_fix(diags, "retype it with plain spaces and quotes");
            return;
        }
    }
}

void reject_unknown_keys(const struct node *map, const char *const *known, struct diags *diags)
{
    for (size_t i = 0; i < map->count; i++) {
        if (word_index(map->items[i]->key, known) < 0) {
            node_error(diags, map->items[i], "unknown key");
            suggest(map->items[i]->key, known, diags);
        }
    }
}

void warn_of_misspelt_keys(const struct node *map, const char *const *known, struct diags *diags)
{
    for (size_t i = 0; i < map->count; i++) {
        const char *key = map->items[i]->key;

        if (word_index(key, known) < 0 && near_miss(key, known)) {
            node_warning(diags, map->items[i], "unknown key, which has no effect");
            suggest(key, known, diags);
        }
    }
}
