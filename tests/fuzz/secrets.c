/* Secrets files: whatever was read, written again as Berth writes it, reads the same. */
#include "policy/secrets.h"

#include "tests/fuzz/fuzz.h"

static void write_export(struct text *out, const char *entry)
{
    AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

    HOLDS(is_variable_name(name) && entry[strlen(name)] == '=');
    text_printf(out, "export %s='", name);
    for (const char *c = entry + strlen(name) + 1; *c; c++)
        text_add(out, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    text_puts(out, "'\n");
}

void fuzz_secrets(const uint8_t *data, size_t size)
{
    AUTO_STRINGS struct strings entries = { 0 }, again = { 0 };
    AUTO_TEXT struct text source = { 0 }, rewritten = { 0 };
    AUTO_DIAGS struct diags diags = { 0 }, none = { 0 };

    if (as_source(&source, data, size, &diags))
        secrets_parse(&source, &entries, &diags);
    check_diags(&diags);
    for (size_t i = 0; i < entries.count; i++)
        write_export(&rewritten, entries.items[i]);
    secrets_parse(&rewritten, &again, &none);
    HOLDS(none.count == 0 && again.count == entries.count);
    for (size_t i = 0; i < entries.count; i++)
        HOLDS(streq(entries.items[i], again.items[i]));
}
