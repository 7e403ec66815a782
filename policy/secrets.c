#include "policy/secrets.h"

#define BLANKS         " \t"
#define SHELL_SPECIALS BLANKS "!\"#$&'()*,;<>?[\\]^`{|}~"

struct scanner {
    const char *at;
    unsigned line;
    bool is_crlf;
    const char *fault;
    const char *fix;
    bool has_lost_characters; /* The last value may not be what its writer meant. */
};

static void fail(struct scanner *scanner, const char *fault, const char *fix)
{
    scanner->fault = fault;
    scanner->fix = fix;
}

static bool at_line_end(const char *at)
{
    return !*at || *at == '\n' || (*at == '\r' && (at[1] == '\n' || !at[1]));
}

static void fail_lone_return(struct scanner *scanner)
{
    fail(scanner, "the line has a carriage return that ends no line",
         "save the file with LF or CRLF line ends");
}

static void skip_line(struct scanner *scanner)
{
    scanner->at += strcspn(scanner->at, "\r\n");
    if (!at_line_end(scanner->at)) {
        fail_lone_return(scanner);
        return;
    }
    scanner->at = strchrnul(scanner->at, '\n');
    scanner->at += *scanner->at != '\0';
    scanner->line++;
}

static void fail_expansion(struct scanner *scanner)
{
    fail(scanner, "the value has a $ or ` that a shell would expand, and this file is not executed",
         "put the value in single quotes");
}

/* The character at `at`, where a CRLF file's line end counts as one. */
static const char *past_return(const struct scanner *scanner, const char *at)
{
    return at + (scanner->is_crlf && starts_with(at, "\r\n"));
}

static void scan_quoted(struct scanner *scanner, struct text *value)
{
    char quote = *scanner->at++;
    unsigned lines = 0;

    for (; *scanner->at != quote; scanner->at++) {
        const char *c = scanner->at = past_return(scanner, scanner->at);

        if (!*c) {
            fail(scanner, "a quote is never closed", "close it; write a ' inside quotes as '\\''");
            return;
        }
        if (quote == '"' && (*c == '$' || *c == '`')) {
            fail_expansion(scanner);
            return;
        }
        const char *next = past_return(scanner, c + 1);
        bool escape = quote == '"' && *c == '\\' && *next && strchr("$`\"\\\n", *next);
        if (escape)
            c = scanner->at = next;
        lines += *c == '\n';
        if (!escape || *c != '\n')
            text_add(value, c, 1);
    }
    scanner->at++;
    scanner->line += lines;
}

static void scan_value(struct scanner *scanner, struct text *value)
{
    bool has_bare_text = false;

    while (!scanner->fault && !at_line_end(scanner->at) && !strchr(BLANKS, *scanner->at)) {
        if (*scanner->at == '\'' || *scanner->at == '"') {
            scanner->has_lost_characters |= has_bare_text;
            scan_quoted(scanner, value);
        } else if (*scanner->at == '$' || *scanner->at == '`') {
            fail_expansion(scanner);
        } else if (*scanner->at == '\r') {
            fail_lone_return(scanner);
        } else if (starts_with(scanner->at, "\u201c") || starts_with(scanner->at, "\u2018") ||
                   starts_with(scanner->at, "\u00a0")) {
            fail(scanner, "the value has a curly quote or a no-break space outside quotes",
                 "retype it in plain single quotes");
        } else if (*scanner->at == '\\' && at_line_end(scanner->at + 1)) {
            fail(scanner, "the line ends with a backslash", "put the value in single quotes");
        } else {
            bool is_escape = *scanner->at == '\\';

            scanner->at += is_escape;
            scanner->has_lost_characters |= is_escape && !strchr(SHELL_SPECIALS, *scanner->at);
            has_bare_text = !is_escape;
            text_add(value, scanner->at++, 1);
        }
    }
    scanner->at += strspn(scanner->at, BLANKS);
    if (!scanner->fault && !at_line_end(scanner->at) && *scanner->at != '#')
        fail(scanner, "text follows the value", "put the whole value in single quotes");
}

static void scan_assignment(struct scanner *scanner, struct strings *out)
{
    struct text entry = { 0 };

    if (starts_with(scanner->at, "export") && strspn(scanner->at + 6, BLANKS))
        scanner->at += 6 + strspn(scanner->at + 6, BLANKS);
    text_add(&entry, scanner->at, strspn(scanner->at, UPPERCASE LOWERCASE DIGITS "_"));
    scanner->at += entry.length;
    if (is_variable_name(text_string(&entry)) && *scanner->at == '=') {
        text_add(&entry, scanner->at++, 1);
        scan_value(scanner, &entry);
    } else {
        fail(scanner, "the line is not NAME=value", "write NAME='value', with no space around =");
    }
    if (!scanner->fault)
        strings_add(out, text_string(&entry));
    text_wipe(&entry);
}

/* Then an editor put the returns there, inside quotes too. Berth ends its lines with LF alone. */
static bool is_all_crlf(const char *source)
{
    for (const char *at = source; (at = strchr(at, '\n')); at++)
        if (at == source || at[-1] != '\r')
            return false;
    return true;
}

void secrets_parse(const struct text *source, struct strings *out, struct diags *diags)
{
    struct scanner scanner = { .at = text_string(source),
                               .line = 1,
                               .is_crlf = is_all_crlf(text_string(source)) };

    while (*scanner.at && !scanner.fault) {
        scanner.at += strspn(scanner.at, BLANKS);
        if (*scanner.at != '#' && !at_line_end(scanner.at))
            scan_assignment(&scanner, out);
        if (scanner.has_lost_characters && !scanner.fault) {
            diag_warning(diags, scanner.line, "",
                         "as in a shell, the value loses a quote or a backslash");
            diag_fix(diags, "put the whole value in single quotes");
        }
        scanner.has_lost_characters = false;
        if (!scanner.fault)
            skip_line(&scanner);
    }
    if (scanner.fault) {
        diag_error(diags, scanner.line, "", "%s", scanner.fault);
        diag_fix(diags, "%s", scanner.fix);
    }
}
