/* JSON into nodes, in one pass. cJSON decodes each scalar. The brackets are followed here, since
 * its own tree has no lines. It lets NUL, raw control bytes and odd numbers pass, which we refuse.
 */
#include "policy/util/node_json.h"

#include <cJSON.h>
#include <stdlib.h>

#include "policy/util/schema.h"

struct parser {
    const char *at, *end;
    unsigned line;
    struct diags *diags;
};

static bool fail(struct parser *parser, const char *cause, const char *fix)
{
    diag_error(parser->diags, parser->line, "", "%s", cause);
    diag_fix(parser->diags, "%s", fix);
    return false;
}

static bool fail_syntax(struct parser *parser)
{
    return fail(parser, "not valid JSON",
                "look for a stray comma, a comment, or a missing quote or bracket");
}

/* Skips white space, and returns the byte after it. */
static char peek(struct parser *parser)
{
    for (; *parser->at && (uint8_t)*parser->at <= ' '; parser->at++)
        parser->line += *parser->at == '\n';
    return *parser->at;
}

static bool take(struct parser *parser, char wanted)
{
    if (peek(parser) != wanted)
        return false;
    parser->at++;
    return true;
}

/* cJSON reads a \u with bad digits as NUL, which would cut the string short. */
static bool is_clean_string(const char *at, const char *end)
{
    for (; at < end; at += *at == '\\' ? 2 : 1)
        if ((uint8_t)*at < ' ' || starts_with(at, "\\u0000") ||
            (starts_with(at, "\\u") && strspn(at + 2, DIGITS "abcdefABCDEF") < 4))
            return false;
    return true;
}

static bool is_json_number(const char *text)
{
    const char *digits = text + (*text == '-');
    const char *point = strchr(text, '.');
    size_t whole = strspn(digits, DIGITS);

    return whole > 0 && (whole == 1 || *digits != '0') && (!point || strspn(point + 1, DIGITS));
}

/* A key is read into its node's `key`, and a value into `text`. */
static bool parse_scalar(struct parser *parser, struct node *node, char **text)
{
    const char *start = parser->at;
    size_t available = (size_t)(parser->end - start) + 1;
    cJSON *item = strchr("\"-tfn" DIGITS, *start)
                      ? cJSON_ParseWithLengthOpts(start, available, &parser->at, false)
                      : NULL;

    if (!item)
        return fail_syntax(parser);
    node->type = cJSON_IsString(item)   ? NODE_STRING
                 : cJSON_IsNumber(item) ? NODE_NUMBER
                 : cJSON_IsBool(item)   ? NODE_BOOL
                                        : NODE_NULL;
    node->number = node->type == NODE_NUMBER ? item->valuedouble : cJSON_IsTrue(item);
    *text = node->type == NODE_STRING ? xstrdup(item->valuestring)
                                      : xstrndup(start, (size_t)(parser->at - start));
    cJSON_Delete(item);
    if (node->type == NODE_STRING && !is_clean_string(start, parser->at)) {
        node_error(parser->diags, node, "a string has a NUL, a control character or a bad escape");
        diag_fix(parser->diags, "remove it");
    } else if (node->type == NODE_NUMBER && !is_json_number(*text)) {
        node_error(parser->diags, node, "%s is not a JSON number", *text);
        diag_fix(parser->diags, "write it without leading zeros or a bare point");
    }
    return true;
}

static bool parse_key(struct parser *parser, struct node *node)
{
    if (*parser->at != '"')
        return fail_syntax(parser);
    return parse_scalar(parser, node, &node->key) && (take(parser, ':') || fail_syntax(parser));
}

static bool parse_value(struct parser *parser, struct node *node, unsigned depth)
{
    bool is_map = take(parser, '{');
    char closer = is_map ? '}' : ']';

    if (!is_map && !take(parser, '['))
        return parse_scalar(parser, node, &node->text);
    if (depth == NODE_DEPTH_MAX)
        return fail(parser, "nested deeper than the limit of 32", "flatten it");
    node->type = is_map ? NODE_MAP : NODE_LIST;
    while (!take(parser, closer)) {
        if (node->count > 0 && !take(parser, ','))
            return fail_syntax(parser);
        peek(parser);
        struct node *item = node_new(node, NULL, NODE_NULL, parser->line);
        if ((is_map && !parse_key(parser, item)) || !parse_value(parser, item, depth + 1))
            return false;
    }
    if (is_map)
        node_reject_duplicates(node, parser->diags);
    return true;
}

static bool parse_document(struct parser *parser, struct node *root)
{
    if (!peek(parser))
        return fail(parser, "not valid JSON: it is empty", "write it again");
    root->line = parser->line;
    if (!parse_value(parser, root, 0))
        return false;
    if (parser->at + strspn(parser->at, " \t\r\n") == parser->end)
        return true;
    peek(parser);
    return fail(parser, "text follows the end of the JSON", "remove it");
}

struct node *node_parse_json(const struct text *source, struct diags *diags)
{
    struct parser parser = { text_string(source), text_string(source) + source->length, 1, diags };
    struct node *root = node_new(NULL, NULL, NODE_NULL, 1);

    if (!parse_document(&parser, root))
        node_release(&root);
    return root;
}

struct node *node_parse_json_with_nuls(const struct text *source, struct diags *diags)
{
    static const char replacement[] = { 'f', 'f', 'f', 'd' };
    AUTO_TEXT struct text copy = { 0 };

    text_add(&copy, source->data, source->length);
    for (char *escape = copy.data; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
        if (starts_with(escape, "\\u0000"))
            memcpy(escape + 2, replacement, sizeof(replacement));
    return node_parse_json(&copy, diags);
}
