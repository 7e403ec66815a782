#include "policy/kinds.h"

#include "policy/kind_berth.h"
#include "policy/kind_filesystem.h"
#include "policy/kind_host.h"
#include "policy/kind_port.h"
#include "policy/kind_system.h"
#include "policy/util/schema.h"

#define WORD_CHARACTERS LOWERCASE DIGITS "_-"

/* The first prefix that fits decides, and the last fits all. */
static const struct row {
    const char *prefix;
    const struct kind *kind;
    bool may_be_misspelt;
} rows[] = {
    { "filesystem:read:", &kind_read, false },
    { "filesystem:write:", &kind_write, false },
    { "network:connect:", &kind_connect, false },
    { "network:bind:", &kind_bind, false },
    { "network:host:", &kind_host, false },
    { "network:localhost:", &kind_localhost, false },
    { "network:private:", &kind_private, false },
    { "network:peer:", &kind_peer, false },
    { "browser:navigate:", &kind_navigate, false },
    { "github:read:", &kind_github, false },
    { "github:write:", &kind_github, false },
    { "terminal:attach:", &kind_terminal, false },
    { "app:invoke:", &kind_invoke, false },
    { "system:debug:", &kind_debug, false },
    { "system:ipc:", &kind_ipc, false },
    { "terminal:", &kind_terminal, false },
    { "browser:", &kind_browser, true },
    { "github:", &kind_github_other, true },
    { "", &(const struct kind){ .mechanism = MECHANISM_NONE }, true },
};

static const struct row *find_row(const char *text)
{
    const struct row *row = rows;

    while (!starts_with(text, row->prefix))
        row++;
    return row;
}

bool capability_parse(struct capability *out, const char *text)
{
    const char *scope = text;

    for (int word = 0; word < 2; word++) {
        size_t length = strspn(scope, WORD_CHARACTERS);

        if (length == 0 || scope[length] != ':')
            return false;
        scope += length + 1;
    }
    if (!*scope || strpbrk(scope, "\r\n") || strstr(scope, "\u2028") || strstr(scope, "\u2029"))
        return false;

    const struct kind *kind = find_row(text)->kind;
    *out = (struct capability){ .text = xstrdup(text),
                                .kind = kind,
                                .right.mechanism = kind->mechanism };
    out->scope = out->text + (scope - text);
    out->void_scope = kind->parse && !kind->parse(&out->right, scope);
    return true;
}

static void check_spelling(const struct capability *capability, const struct node *place,
                           struct diags *diags)
{
    AUTO_FREE char *prefix =
        xstrndup(capability->text, (size_t)(capability->scope - capability->text));
    const char *known[COUNT_OF(rows)] = { 0 };

    for (size_t i = 0; glob_match("*:*:", rows[i].prefix); i++)
        known[i] = rows[i].prefix;
    const char *meant = near_miss(prefix, known);
    if (meant) {
        node_warning(diags, place, "\"%s\" is not a known capability and grants nothing",
                     capability->text);
        diag_fix(diags, "did you mean %s%s?", meant, capability->scope);
    }
}

void capability_check(const struct capability *capability, const struct node *place,
                      struct diags *diags)
{
    if (capability->kind->check)
        capability->kind->check(capability, place, diags);
    if (find_row(capability->text)->may_be_misspelt)
        check_spelling(capability, place, diags);
}

struct capability *policy_declare(struct policy *policy, const struct node *place,
                                  struct diags *diags)
{
    struct capability parsed;

    if (!expect_type(place, NODE_STRING, diags))
        return NULL;
    if (!capability_parse(&parsed, place->text)) {
        node_error(diags, place, "\"%s\" is not namespace:action:scope", place->text);
        diag_fix(diags, "write three parts on one line, the first two in lower case, like "
                        "filesystem:write:/workspace");
        return NULL;
    }
    parsed.line = place->line;
    parsed.index = place->index;
    struct capability *capability = APPEND(policy->capabilities, policy->capability_count);
    *capability = parsed;
    return capability;
}
