#include "policy/load.h"

#include <stdlib.h>
#include <strings.h>

#include "policy/compile.h"
#include "policy/lint.h"
#include "policy/manifest.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

/* Everything that must agree, in a form where order and repeats do not show. */
static void fingerprint(const struct policy *policy, struct text *capabilities,
                        struct text *sandbox)
{
    AUTO_STRINGS struct strings set = { 0 };

    for (size_t i = 0; i < policy->capability_count; i++)
        if (!policy->capabilities[i].from_operator)
            strings_add(&set, policy->capabilities[i].text);
    strings_sort_unique(&set);
    strings_join(capabilities, &set, "\n");
    sandbox_write(&(struct json){ .out = sandbox }, NULL, &policy->sandbox);
}

const char *policy_difference(const struct policy *a, const struct policy *b)
{
    AUTO_TEXT struct text a_capabilities = { 0 }, a_sandbox = { 0 };
    AUTO_TEXT struct text b_capabilities = { 0 }, b_sandbox = { 0 };

    fingerprint(a, &a_capabilities, &a_sandbox);
    fingerprint(b, &b_capabilities, &b_sandbox);
    if (!streq(a->name, b->name))
        return "the name";
    if (!streq(text_string(&a_capabilities), text_string(&b_capabilities)))
        return "the capabilities";
    return streq(text_string(&a_sandbox), text_string(&b_sandbox)) ? NULL : "the sandbox block";
}

/* Berth's TypeScript generator also reads 0x50, 0o120, 0b11, 1e3 and 80.0 as ports. */
static bool implies_port(const struct policy *manifest, uint16_t port)
{
    if (ports_has(&manifest->connect_ports, port))
        return true;
    for (size_t i = 0; i < manifest->capability_count; i++) {
        const char *scope = manifest->capabilities[i].scope;
        scope += strspn(scope, " \t");
        int base = !strncasecmp(scope, "0o", 2) ? 8 : !strncasecmp(scope, "0b", 2) ? 2 : 0;
        char *end;

        if (manifest->capabilities[i].right.mechanism != MECHANISM_CONNECT)
            continue;
        double number = base ? (double)strtoul(scope + 2, &end, base) : strtod(scope, &end);
        if (!end[strspn(end, " \t")] && number == port)
            return true;
    }
    return false;
}

static bool reads_everything(const struct policy *policy)
{
    return policy->read_paths.count == 0 || strings_has_sorted(&policy->read_paths, "/");
}

/* NULL, or a right that `file` gives and the manifest does not. The caller frees it. */
static char *excess_right(const struct policy *file, const struct policy *manifest)
{
    for (size_t i = 0; i < file->write_paths.count; i++)
        if (!strings_has_sorted(&manifest->write_paths, file->write_paths.items[i]))
            return xformat("writing %s", file->write_paths.items[i]);
    for (size_t i = 0; i < file->connect_ports.count; i++)
        if (!implies_port(manifest, file->connect_ports.items[i]))
            return xformat("connecting to port %u", file->connect_ports.items[i]);
    if (file->unrestricted && !manifest->unrestricted)
        return xstrdup("connecting anywhere");
    if (reads_everything(file) && !reads_everything(manifest))
        return xstrdup("reading everything");
    return NULL;
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) held = (a);                                                                  \
        (a) = (b);                                                                                 \
        (b) = held;                                                                                \
    } while (0)

/* The file's lists are what is enforced. The manifest keeps its line numbers and its other keys. */
static void adopt_file(struct policy *manifest, struct policy *file, struct diags *diags)
{
    const char *difference = policy_difference(file, manifest);
    AUTO_FREE char *excess = difference ? NULL : excess_right(file, manifest);

    diags->file = file->source;
    if (difference)
        diag_error(diags, 0, "", "the policy is stale: it and %s disagree on %s", manifest->source,
                   difference);
    else if (excess)
        diag_error(diags, 0, "", "the policy is stale: it allows %s, which %s does not", excess,
                   manifest->source);
    if (difference || excess)
        diag_fix(diags, "run agent-init --compile-policy, or delete the policy file");
    SWAP(manifest->write_paths, file->write_paths);
    SWAP(manifest->read_paths, file->read_paths);
    SWAP(manifest->connect_ports, file->connect_ports);
    SWAP(manifest->unknown_keys, file->unknown_keys);
    manifest->unrestricted = file->unrestricted;
    ports_add_all(&manifest->bind_ports, &file->bind_ports);
}

static struct policy *load_file(const char *path, bool is_manifest, const struct site *site,
                                struct diags *diags)
{
    AUTO_TEXT struct text source = { 0 };

    if (!path || !file_read_source(path, &source, diags))
        return NULL;
    return is_manifest ? manifest_parse(&source, site, diags) : policy_parse(&source, diags);
}

/* The policy file beside a manifest. Its warnings would only repeat the manifest's, so it is read
 * aloud only if it has errors. */
static struct policy *load_companion(const char *path, struct diags *diags)
{
    AUTO_DIAGS struct diags own = { 0 };
    struct policy *policy = load_file(path, false, NULL, &own);

    if (own.errors == 0)
        return policy;
    policy_free(policy);
    return load_file(path, false, NULL, diags);
}

struct policy *policy_load(const char *policy_path, const char *manifest_path,
                           const struct strings *grants, const struct site *site,
                           struct diags *diags)
{
    size_t errors = diags->errors, first = diags->count;
    struct policy *policy = load_file(manifest_path, true, site, diags);
    AUTO_POLICY struct policy *file =
        policy ? load_companion(policy_path, diags) : load_file(policy_path, false, site, diags);

    if (policy && file && diags->errors == errors)
        adopt_file(policy, file, diags);
    if (!policy)
        SWAP(policy, file);
    if (!policy_path && !manifest_path) {
        policy = policy_new("--allow");
        policy->name = xstrdup("app");
        policy_compile(policy, site);
    }
    if (policy) {
        policy_allow(policy, grants, site, diags);
        policy_lint(policy, site, diags);
    }
    diags_sort(diags, first);
    diags->file = NULL;
    if (diags->errors > errors)
        policy_release(&policy);
    return policy;
}
