#include "bus/payload.h"

#include <string.h>

/* Python raises an error a little past each of these. */
#define DEPTH_MAX  900
#define DIGITS_MAX 4300

struct scanner {
    const uint8_t *at, *end;
    enum payload_kind kind;
};

static bool take_one_of(struct scanner *scanner, const char *set)
{
    if (scanner->at == scanner->end || !*scanner->at || !strchr(set, *scanner->at))
        return false;
    scanner->at++;
    return true;
}

static size_t take_all_of(struct scanner *scanner, const char *set)
{
    size_t count = 0;

    while (take_one_of(scanner, set))
        count++;
    return count;
}

static bool take_word(struct scanner *scanner, const char *word)
{
    size_t length = strlen(word);

    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool take_token(struct scanner *scanner, const char *token)
{
    take_all_of(scanner, " \t\r\n");
    return take_one_of(scanner, token);
}

/* What follows the opening quote. */
static bool take_string(struct scanner *scanner)
{
    while (scanner->at < scanner->end && *scanner->at >= ' ') {
        uint8_t c = *scanner->at++;

        if (c == '"')
            return true;
        if (c != '\\' || take_one_of(scanner, "\"\\/bfnrt"))
            continue;
        if (!take_one_of(scanner, "u") || take_all_of(scanner, "0123456789abcdefABCDEF") < 4)
            return false;
    }
    return false;
}

static bool take_number(struct scanner *scanner)
{
    static const char digits[] = "0123456789";

    take_one_of(scanner, "-");
    size_t whole = take_one_of(scanner, "0") ? 1 : take_all_of(scanner, digits);
    if (whole == 0 || whole > DIGITS_MAX ||
        (take_one_of(scanner, ".") && !take_all_of(scanner, digits)))
        return false;
    if (!take_one_of(scanner, "eE"))
        return true;
    take_one_of(scanner, "+-");
    return take_all_of(scanner, digits) > 0;
}

static bool take_scalar(struct scanner *scanner)
{
    if (take_token(scanner, "\""))
        return take_string(scanner);
    if (take_word(scanner, "NaN") || take_word(scanner, "Infinity") ||
        take_word(scanner, "-Infinity")) {
        scanner->kind = PAYLOAD_PYTHON_JSON;
        return true;
    }
    return take_word(scanner, "true") || take_word(scanner, "false") ||
           take_word(scanner, "null") || take_number(scanner);
}

static bool take_value(struct scanner *scanner, unsigned depth)
{
    bool is_map = take_token(scanner, "{");
    const char *closer = is_map ? "}" : "]";

    if (!is_map && !take_token(scanner, "["))
        return take_scalar(scanner);
    if (depth == DEPTH_MAX)
        return false;
    if (take_token(scanner, closer))
        return true;
    do {
        if (is_map &&
            !(take_token(scanner, "\"") && take_string(scanner) && take_token(scanner, ":")))
            return false;
        if (!take_value(scanner, depth + 1))
            return false;
    } while (take_token(scanner, ","));
    return take_token(scanner, closer);
}

enum payload_kind payload_classify(struct slice payload)
{
    struct scanner scanner = { payload.data, payload.data + payload.length, PAYLOAD_JSON };

    if (payload.length == 0)
        return PAYLOAD_JSON;
    if (!slice_is_utf8(payload) || !take_value(&scanner, 0))
        return PAYLOAD_OTHER;
    take_all_of(&scanner, " \t\r\n");
    return scanner.at == scanner.end ? scanner.kind : PAYLOAD_OTHER;
}
