/* JSON into nodes. cJSON parses; a cursor then follows its tree through the source, to learn each
 * value's line and to refuse what cJSON lets pass: NUL, raw control bytes and odd numbers. */
#include <cJSON.h>
#include <stdlib.h>

#include "policy/util/schema.h"

struct cursor {
    const char *at;
    unsigned line;
    struct diags *diags;
};

static void skip_punctuation(struct cursor *cursor)
{
    for (; *cursor->at && ((uint8_t)*cursor->at <= ' ' || strchr(",:]}", *cursor->at));
         cursor->at++)
        cursor->line += *cursor->at == '\n';
}

/* Returns whether the string is clean. */
static bool skip_string(struct cursor *cursor)
{
    bool clean = true;

    for (cursor->at++; *cursor->at && *cursor->at != '"'; cursor->at++) {
        if ((uint8_t)*cursor->at < ' ' || starts_with(cursor->at, "\\u0000"))
            clean = false;
        /* cJSON reads a \u with bad digits as NUL, which would cut the string short. */
        if (starts_with(cursor->at, "\\u") && strspn(cursor->at + 2, DIGITS "abcdefABCDEF") < 4)
            clean = false;
        if (*cursor->at == '\\' && cursor->at[1])
            cursor->at++;
    }
    cursor->at += *cursor->at != '\0';
    return clean;
}

static bool is_json_number(const char *text)
{
    const char *digits = text + (*text == '-');
    const char *point = strchr(text, '.');
    size_t whole = strspn(digits, DIGITS);

    return whole > 0 && (whole == 1 || *digits != '0') && (!point || strspn(point + 1, DIGITS));
}

static enum node_type type_of(const cJSON *item)
{
    if (cJSON_IsObject(item))
        return NODE_MAP;
    if (cJSON_IsArray(item))
        return NODE_LIST;
    if (cJSON_IsString(item))
        return NODE_STRING;
    return cJSON_IsNumber(item) ? NODE_NUMBER : cJSON_IsBool(item) ? NODE_BOOL : NODE_NULL;
}

static struct node *convert(struct cursor *cursor, struct node *parent, const cJSON *item)
{
    skip_punctuation(cursor);
    struct node *node = node_new(parent, item->string, type_of(item), cursor->line);
    bool clean = !item->string || skip_string(cursor);

    skip_punctuation(cursor);
    if (node->type == NODE_MAP || node->type == NODE_LIST) {
        cursor->at += *cursor->at != '\0';
        for (const cJSON *child = item->child; child; child = child->next)
            convert(cursor, node, child);
        if (node->type == NODE_MAP)
            node_reject_duplicates(node, cursor->diags);
    } else if (node->type == NODE_STRING) {
        node->text = xstrdup(item->valuestring);
        clean = skip_string(cursor) && clean;
    } else {
        size_t length = strspn(cursor->at, LOWERCASE DIGITS "+-.E");

        node->text = xstrndup(cursor->at, length);
        node->number = node->type == NODE_NUMBER ? item->valuedouble : cJSON_IsTrue(item);
        cursor->at += length;
        if (node->type == NODE_NUMBER && !is_json_number(node->text)) {
            node_error(cursor->diags, node, "%s is not a JSON number", node->text);
            diag_fix(cursor->diags, "write it without leading zeros or a bare point");
        }
    }
    if (!clean) {
        node_error(cursor->diags, node, "a string has a NUL, a control character or a bad escape");
        diag_fix(cursor->diags, "remove it");
    }
    return node;
}

/* cJSON says only where it stopped. */
static void report_fault(struct cursor *cursor, const char *end, bool is_whole)
{
    const char *cause = "not valid JSON";
    const char *fix = "look for a stray comma, a comment, or a missing quote or bracket";
    int depth = 0;

    if (!cursor->at[strspn(cursor->at, " \t\r\n")]) {
        cause = "not valid JSON: it is empty";
        fix = "write it again";
    }
    while (cursor->at < end) {
        depth +=
            (*cursor->at == '[' || *cursor->at == '{') - (*cursor->at == ']' || *cursor->at == '}');
        cursor->line += *cursor->at == '\n';
        if (*cursor->at == '"')
            skip_string(cursor);
        else
            cursor->at++;
    }
    if (is_whole) {
        cause = "text follows the end of the JSON";
        fix = "remove it";
    } else if (depth == NODE_DEPTH_MAX && (*end == '[' || *end == '{')) {
        cause = "nested deeper than the limit of 32";
        fix = "flatten it";
    }
    diag_error(cursor->diags, cursor->line, "", "%s", cause);
    diag_fix(cursor->diags, "%s", fix);
}

struct node *node_parse_json(const struct text *source, struct diags *diags)
{
    const char *start = text_string(source), *end = start;
    /* cJSON would skip a byte-order mark, and the cursor would then be out of step. */
    cJSON *root = starts_with(start, "\ufeff")
                      ? NULL
                      : cJSON_ParseWithLengthOpts(start, source->length + 1, &end, false);
    struct cursor cursor = { start, 1, diags };
    struct node *node = NULL;

    if (root)
        end += strspn(end, " \t\r\n");
    if (root && end == start + source->length)
        node = convert(&cursor, NULL, root);
    else
        report_fault(&cursor, end, root);
    cJSON_Delete(root);
    return node;
}
