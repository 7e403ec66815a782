#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#include "policy/kinds.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

const struct fuzz_target fuzz_targets[FUZZ_TARGET_COUNT] = {
    { "bus", fuzz_bus },
    { "control", fuzz_control },
    { "dns", fuzz_dns },
    { "echo", fuzz_echo },
    { "hello", fuzz_hello },
    { "http", fuzz_http },
    { "http2", fuzz_http2 },
    { "manifest", fuzz_manifest },
    { "paths", fuzz_paths },
    { "policy", fuzz_policy },
    { "secrets", fuzz_secrets },
    { "services", fuzz_services },
    { "signature", fuzz_signature },
    { "socks", fuzz_socks },
    { "url", fuzz_url },
};

void broken(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

bool same_text(const struct text *a, const struct text *b)
{
    return a->length == b->length && memcmp(text_string(a), text_string(b), a->length) == 0;
}

bool as_source(struct text *out, const uint8_t *data, size_t size, struct diags *diags)
{
    text_add(out, data, size);
    return source_check(out, diags);
}

void check_diags(const struct diags *diags)
{
    AUTO_TEXT struct text document = { 0 };
    AUTO_DIAGS struct diags faults = { 0 };

    for (size_t i = 0; i < diags->count; i++) {
        AUTO_TEXT struct text line = { 0 }, safe = { 0 };

        HOLDS(*diags->items[i].cause && diags->items[i].fix && *diags->items[i].fix);
        diag_format(&line, &diags->items[i]);
        text_puts_safe(&safe, line.data);
        HOLDS(!strpbrk(safe.data, "\n\r\x1b"));
    }
    diags_write(&(struct json){ .out = &document }, NULL, diags, true);
    node_free(node_parse_json(&document, &faults));
    HOLDS(faults.errors == 0);
}

void check_host(const struct host *host)
{
    AUTO_FREE char *suggested = capability_for_host(host);
    AUTO_TEXT struct text spelled = { 0 };
    struct capability capability;
    struct host again;

    HOLDS(made_of(host->name, LOWERCASE DIGITS "-_.:") && !ends_with(host->name, "."));
    host_format(&spelled, host, 0);
    HOLDS(!host_parse(&again, spelled.data, spelled.length, 1));
    HOLDS(host_equal(host, &again) && host->is_address == again.is_address);
    HOLDS(capability_parse(&capability, suggested));
    HOLDS(host_pattern_grants(&capability.right.host, host));
    capability_free(&capability);
}
