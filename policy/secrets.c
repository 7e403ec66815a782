#include "policy/secrets.h"

#include <ctype.h>

#define BLANKS " \t"

struct scanner {
    const char *at;
    unsigned line;
    const char *fault;
    const char *fix;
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

static void scan_quoted(struct scanner *scanner, struct text *value)
{
    char quote = *scanner->at++;
    unsigned lines = 0;

    for (; *scanner->at != quote; scanner->at++) {
        const char *c = scanner->at;

        if (!*c) {
            fail(scanner, "a quote is never closed", "close it; write a ' inside quotes as '\\''");
            return;
        }
        if (quote == '"' && (*c == '$' || *c == '`')) {
            fail_expansion(scanner);
            return;
        }
        bool escape = quote == '"' && *c == '\\' && c[1] && strchr("$`\"\\\n", c[1]);
        if (escape)
            c = ++scanner->at;
        lines += *c == '\n';
        if (!escape || *c != '\n')
            text_add(value, c, 1);
    }
    scanner->at++;
    scanner->line += lines;
}

static void scan_value(struct scanner *scanner, struct text *value)
{
    while (!scanner->fault && !at_line_end(scanner->at) && !strchr(BLANKS, *scanner->at)) {
        if (*scanner->at == '\'' || *scanner->at == '"') {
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
            scanner->at += *scanner->at == '\\';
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

void secrets_parse(const struct text *source, struct strings *out, struct diags *diags)
{
    struct scanner scanner = { .at = text_string(source), .line = 1 };

    while (*scanner.at && !scanner.fault) {
        scanner.at += strspn(scanner.at, BLANKS);
        if (*scanner.at != '#' && !at_line_end(scanner.at))
            scan_assignment(&scanner, out);
        if (!scanner.fault)
            skip_line(&scanner);
    }
    if (scanner.fault) {
        diag_error(diags, scanner.line, "", "%s", scanner.fault);
        diag_fix(diags, "%s", scanner.fix);
    }
}

bool name_looks_secret(const char *name)
{
    static const char *const patterns[] = {
        "*SECRET*",  "*TOKEN*",  "*PASSWORD*",   "*PASSWD*",      "*PASSPHRASE*",  "*CREDENTIAL*",
        "*API_KEY*", "*APIKEY*", "*ACCESS_KEY*", "*PRIVATE_KEY*", "*SESSION_KEY*", "*AUTH*",
        "*_KEY",     "*_PAT",    "*_PASS",       "MYSQL_PWD",
    };
    AUTO_FREE char *upper = xstrdup(name);

    for (char *c = upper; *c; c++)
        *c = (char)toupper((uint8_t)*c);
    if (starts_with(upper, "GIT_AUTHOR_"))
        return false;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (glob_match(patterns[i], upper))
            return true;
    return false;
}
