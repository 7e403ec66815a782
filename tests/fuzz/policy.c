/* Manifests and policy files. */
#include "policy/lint.h"
#include "policy/load.h"
#include "policy/manifest.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"
#include "tests/fuzz/fuzz.h"

static const struct site site = { "/app", EGRESS_PORT, GITHUB_PORT, MESH_PORT, false };

static void check_write_paths(const struct policy *policy)
{
    static const char *const devices[] = { "/dev/null", "/dev/pts", "/dev/ptmx", NULL };
    AUTO_FREE char *own = xformat("/run/berth/%s", policy->name);

    for (size_t i = 0; i < policy->write_paths.count; i++) {
        const char *path = policy->write_paths.items[i];

        HOLDS(!strstr(path, "/../") && !ends_with(path, "/.."));
        HOLDS(path_is_declarable(path) || path_within(path, own) || word_index(path, devices) >= 0);
    }
}

static void code_policy(struct codec *codec, void *value)
{
    codec_policy(codec, "policy", value);
}

/* What boot reads from a compiled file, and what a service is handed, is what was checked. */
static void check_copies(const struct policy *policy)
{
    AUTO_TEXT struct text file = { 0 }, message = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };

    policy_format(&file, policy);
    codec_write(&(struct json){ .out = &message }, NULL, code_policy, &policy);
    AUTO_NODE struct node *tree = node_parse_json(&message, &diags);
    struct policy *copies[] = { policy_parse(&file, &diags), NULL };
    HOLDS(!codec_read(tree, code_policy, &copies[1]));
    HOLDS(diags.errors == 0);
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        AUTO_POLICY struct policy *copy = copies[i];
        AUTO_TEXT struct text again = { 0 };

        HOLDS(copy && !policy_difference(policy, copy));
        HOLDS(policy_network_class(policy, &site) == policy_network_class(copy, &site));
        policy_format(&again, copy);
        HOLDS(same_text(&file, &again));
    }
}

static void check_policy(const struct policy *policy, struct diags *diags)
{
    if (policy)
        policy_lint(policy, &site, diags);
    check_diags(diags);
    HOLDS(policy || diags->errors > 0);
    if (diags->errors == 0) {
        check_write_paths(policy);
        check_copies(policy);
    }
}

void fuzz_manifest(const uint8_t *data, size_t size)
{
    AUTO_DIAGS struct diags diags = { .file = "berth.yml" };
    AUTO_TEXT struct text source = { 0 };
    AUTO_POLICY struct policy *policy =
        as_source(&source, data, size, &diags) ? manifest_parse(&source, &site, &diags) : NULL;

    check_policy(policy, &diags);
}

void fuzz_policy(const uint8_t *data, size_t size)
{
    AUTO_DIAGS struct diags diags = { .file = "policy.json" };
    AUTO_TEXT struct text source = { 0 };
    AUTO_POLICY struct policy *policy =
        as_source(&source, data, size, &diags) ? policy_parse(&source, &diags) : NULL;

    check_policy(policy, &diags);
}
