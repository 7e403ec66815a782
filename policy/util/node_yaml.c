/* YAML into nodes: libyaml's events, typed by the 1.2 core schema, with aliases expanded. */
#include "policy/util/node_yaml.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <yaml.h>

#include "policy/util/file.h"
#include "policy/util/schema.h"

#define ANCHORS_MAX      4096
#define DIRECTIVES_MAX   64
#define LOOKUPS_PER_BYTE 64
#define TAG_PREFIX       "tag:yaml.org,2002:"

struct anchor {
    char *name;
    const struct node *node;
};

struct loader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct diags *diags;
    struct anchor *anchors;
    size_t anchor_count;
    size_t weight;       /* what the document would measure with its aliases written out */
    struct node *spares; /* keys and merge sources, kept because an alias may name them */
    bool failed;
};

static unsigned event_line(const struct loader *loader)
{
    return (unsigned)loader->event.start_mark.line + 1;
}

static bool fail(struct loader *loader, const char *cause, const char *fix)
{
    if (!loader->failed) {
        diag_error(loader->diags, event_line(loader), "", "%s", cause);
        diag_fix(loader->diags, "%s", fix);
    }
    loader->failed = true;
    return false;
}

/* What is usually behind libyaml's complaint, going by the lines about it. */
static const char *likely_fix(const char *source, unsigned first_line, unsigned last_line)
{
    AUTO_TEXT struct text lines = { 0 };

    for (unsigned line = 1; *source && line <= last_line; line++) {
        size_t length = strcspn(source, "\n");

        if (line >= first_line)
            text_add(&lines, source, length);
        source += length + (source[length] != '\0');
    }
    if (strstr(text_string(&lines), "```"))
        return "remove the ``` lines, which are Markdown";
    if (strstr(text_string(&lines), "\u00a0"))
        return "replace the no-break space (U+00A0) here with a plain space";
    if (strchr(text_string(&lines), '\t'))
        return "indent with spaces, not tabs";
    return "check the indentation and the brackets, and quote values that start with * or hold "
           "\": \"";
}

static bool next_event(struct loader *loader)
{
    const yaml_parser_t *parser = &loader->parser;

    yaml_event_delete(&loader->event);
    if (loader->failed || yaml_parser_parse(&loader->parser, &loader->event))
        return !loader->failed;
    unsigned line = (unsigned)parser->problem_mark.line + 1;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += parser->input.string.start[i] == '\n';
    diag_error(loader->diags, line, "", "not valid YAML: %s%s%s",
               parser->problem ? parser->problem : "out of memory", parser->context ? " " : "",
               parser->context ? parser->context : "");
    diag_fix(loader->diags, "%s",
             likely_fix((const char *)parser->input.string.start, line - 1, line));
    loader->failed = true;
    return false;
}

/* Bounds both the memory and the time that aliases can cost. */
static bool charge(struct loader *loader, size_t cost)
{
    loader->weight += cost;
    return loader->weight <= FILE_SIZE_MAX ||
           fail(loader, "aliases expand past the limit of 1 MiB", "use fewer aliases");
}

static bool check_depth(struct loader *loader, const struct node *node, unsigned depth)
{
    return depth < NODE_DEPTH_MAX || (node->type != NODE_LIST && node->type != NODE_MAP) ||
           fail(loader, "nested deeper than the limit of 32", "flatten it");
}

static bool parse_decimal(const char *text, double *number)
{
    char *end;

    *number = strtod(text, &end);
    return made_of(text, DIGITS "+-.eE") && !*end;
}

static bool parse_core_number(const char *text, double *number)
{
    static const char *const infinities[] = { ".inf", ".Inf", ".INF", NULL };
    static const char *const nans[] = { ".nan", ".NaN", ".NAN", NULL };
    const char *digits = text + (*text == '-' || *text == '+');

    if (starts_with(text, "0x") && made_of(text + 2, DIGITS "abcdefABCDEF"))
        *number = strtod(text, NULL);
    else if (starts_with(text, "0o") && made_of(text + 2, "01234567"))
        *number = (double)strtoull(text + 2, NULL, 8);
    else if (word_index(digits, infinities) >= 0)
        *number = *text == '-' ? -INFINITY : INFINITY;
    else if (word_index(text, nans) >= 0)
        *number = NAN;
    else
        return parse_decimal(text, number);
    return true;
}

static void resolve_plain(struct node *node)
{
    static const char *const nulls[] = { "", "~", "null", "Null", "NULL", NULL };
    static const char *const falses[] = { "false", "False", "FALSE", NULL };
    static const char *const trues[] = { "true", "True", "TRUE", NULL };
    bool is_true = word_index(node->text, trues) >= 0;
    double number;

    if (word_index(node->text, nulls) >= 0) {
        node->type = NODE_NULL;
    } else if (is_true || word_index(node->text, falses) >= 0) {
        node->type = NODE_BOOL;
        node->number = is_true;
    } else if (parse_core_number(node->text, &number)) {
        node->type = NODE_NUMBER;
        node->number = number;
    }
}

static void check_tag(struct loader *loader, const struct node *node, const yaml_char_t *given)
{
    static const char *const names[] = {
        [NODE_NULL] = "null",  [NODE_BOOL] = "bool", [NODE_NUMBER] = "int",
        [NODE_STRING] = "str", [NODE_LIST] = "seq",  [NODE_MAP] = "map",
    };
    const char *tag = (const char *)given;

    if (!tag || streq(tag, "!"))
        return;
    if (starts_with(tag, TAG_PREFIX)) {
        const char *name = tag + strlen(TAG_PREFIX);

        if (streq(streq(name, "float") ? "int" : name, names[node->type]))
            return;
    }
    node_error(loader->diags, node, "the tag %s does not fit this value", tag);
    diag_fix(loader->diags, "remove the tag");
}

static void load_scalar(struct loader *loader, struct node *node)
{
    const char *value = (const char *)loader->event.data.scalar.value;
    const char *tag = (const char *)loader->event.data.scalar.tag;
    bool plain = loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    node->type = NODE_STRING;
    node->is_folded = plain && loader->event.end_mark.line > loader->event.start_mark.line;
    node->text = xstrdup(value);
    if (strlen(value) != loader->event.data.scalar.length) {
        node_error(loader->diags, node, "a string has a NUL");
        diag_fix(loader->diags, "remove the \\0");
    }
    if (tag ? !streq(tag, "!") && !streq(tag, TAG_PREFIX "str") : plain)
        resolve_plain(node);
    check_tag(loader, node, loader->event.data.scalar.tag);
}

static void copy_into(struct loader *loader, struct node *to, const struct node *from,
                      unsigned depth)
{
    to->type = from->type;
    to->number = from->number;
    to->is_folded = from->is_folded;
    to->text = from->text ? xstrdup(from->text) : NULL;
    size_t size = (to->text ? strlen(to->text) : 0) + (to->key ? strlen(to->key) : 0);
    if (!charge(loader, size + strlen(", ")) || !check_depth(loader, to, depth))
        return;
    for (size_t i = 0; i < from->count && !loader->failed; i++) {
        const struct node *item = from->items[i];

        copy_into(loader, node_new(to, item->key, NODE_NULL, item->line), item, depth + 1);
    }
}

static void load_alias(struct loader *loader, struct node *node, unsigned depth)
{
    for (size_t i = loader->anchor_count; i-- > 0;) {
        if (streq(loader->anchors[i].name, (const char *)loader->event.data.alias.anchor)) {
            if (charge(loader, (loader->anchor_count - i) / LOOKUPS_PER_BYTE))
                copy_into(loader, node, loader->anchors[i].node, depth);
            return;
        }
    }
    fail(loader, "this alias names no finished anchor", "quote a value that starts with *");
}

/* "<<" is YAML 1.1, but Berth's Python SDK honours it, so leaving it out would misread a file. */
static void merge(struct loader *loader, struct node *map, const struct node *from, unsigned depth)
{
    if (from->type != NODE_MAP && from->type != NODE_LIST)
        fail(loader, "<< merges only maps", "give it an alias of a map");
    for (size_t i = 0; i < from->count && !loader->failed; i++) {
        const struct node *item = from->items[i];

        if (from->type == NODE_LIST)
            merge(loader, map, item, depth);
        else if (charge(loader, map->count / LOOKUPS_PER_BYTE) && !node_get(map, item->key))
            copy_into(loader, node_new(map, item->key, NODE_NULL, item->line), item, depth + 1);
    }
}

static void load(struct loader *loader, struct node *node, unsigned depth);

static void load_map(struct loader *loader, struct node *map, unsigned depth)
{
    struct node *merged = NULL;

    while (next_event(loader) && loader->event.type != YAML_MAPPING_END_EVENT) {
        struct node *key = node_new(loader->spares, NULL, NODE_NULL, event_line(loader));
        bool plain = loader->event.type == YAML_SCALAR_EVENT &&
                     loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

        load(loader, key, depth + 1);
        if (!key->text)
            fail(loader, "a key is not a plain value", "use a word as the key");
        if (!key->text || !next_event(loader))
            return;
        if (!plain || !streq(key->text, "<<"))
            load(loader, node_new(map, key->text, NODE_NULL, key->line), depth + 1);
        else if (merged)
            fail(loader, "duplicate key <<", "merge several maps with <<: [*a, *b]");
        else
            load(loader, merged = node_new(loader->spares, NULL, NODE_NULL, key->line), depth + 1);
    }
    node_reject_duplicates(map, loader->diags);
    if (merged)
        merge(loader, map, merged, depth);
}

/* Fills `node` from the current event and those that belong to it. */
static void load(struct loader *loader, struct node *node, unsigned depth)
{
    const yaml_event_t *event = &loader->event;
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    const yaml_char_t *anchor;

    if (event->type == YAML_ALIAS_EVENT) {
        load_alias(loader, node, depth);
        return;
    }
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        load_scalar(loader, node);
    } else {
        anchor = is_list ? event->data.sequence_start.anchor : event->data.mapping_start.anchor;
        node->type = is_list ? NODE_LIST : NODE_MAP;
        check_tag(loader, node,
                  is_list ? event->data.sequence_start.tag : event->data.mapping_start.tag);
    }
    if (!check_depth(loader, node, depth))
        return;

    /* An anchor counts only once its node is whole, so that nothing can contain itself. */
    char *name = anchor ? xstrdup((const char *)anchor) : NULL;
    if (node->type == NODE_MAP)
        load_map(loader, node, depth);
    while (is_list && next_event(loader) && event->type != YAML_SEQUENCE_END_EVENT)
        load(loader, node_new(node, NULL, NODE_NULL, event_line(loader)), depth + 1);
    if (name)
        *APPEND(loader->anchors, loader->anchor_count) = (struct anchor){ name, node };
    if (loader->anchor_count > ANCHORS_MAX)
        fail(loader, "more anchors than the limit of 4096", "use fewer");
}

/* libyaml breaks lines at three characters where YAML 1.2 and most editors do not, so what looks
 * like the rest of a comment could be a grant. It also takes quadratic time over directives. */
static bool screen(const char *source, struct diags *diags)
{
    unsigned line = 1, directives = 0;

    for (const char *at = source; *at; line += *at++ == '\n') {
        if ((uint8_t)*at >= 0xc2 && (starts_with(at, "\xc2\x85") || starts_with(at, "\u2028") ||
                                     starts_with(at, "\u2029"))) {
            diag_error(diags, line, "",
                       "YAML readers disagree on the line break U+0085, U+2028 or U+2029 here");
            diag_fix(diags, "remove it, or write it as an escape inside double quotes");
            return false;
        }
        if (*at == '%' && (at == source || strchr("\r\n", at[-1])) && starts_with(at, "%TAG") &&
            ++directives > DIRECTIVES_MAX) {
            diag_error(diags, line, "", "more %%TAG lines than the limit of %d", DIRECTIVES_MAX);
            diag_fix(diags, "remove them");
            return false;
        }
    }
    return true;
}

struct node *node_parse_yaml(const struct text *source, struct diags *diags)
{
    if (!screen(text_string(source), diags))
        return NULL;

    struct loader loader = { .diags = diags,
                             .weight = source->length,
                             .spares = node_new(NULL, NULL, NODE_LIST, 0) };
    struct node *root = node_new(NULL, NULL, NODE_NULL, 1);
    bool loaded = false;

    if (!yaml_parser_initialize(&loader.parser))
        fail(&loader, "out of memory", "give the process more");
    yaml_parser_set_input_string(&loader.parser, (const yaml_char_t *)text_string(source),
                                 source->length);
    while (next_event(&loader) && loader.event.type != YAML_STREAM_END_EVENT) {
        if (loader.event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (loaded)
            fail(&loader, "a second YAML document starts here", "remove this --- line");
        if (next_event(&loader)) {
            root->line = event_line(&loader);
            load(&loader, root, 0);
        }
        loaded = true;
    }
    yaml_event_delete(&loader.event);
    yaml_parser_delete(&loader.parser);
    for (size_t i = 0; i < loader.anchor_count; i++)
        free(loader.anchors[i].name);
    free(loader.anchors);
    node_free(loader.spares);
    if (loader.failed)
        node_release(&root);
    return root;
}
