#include "policy/manifest.h"

#include "policy/compile.h"
#include "policy/kinds.h"
#include "policy/util/node_yaml.h"
#include "policy/util/schema.h"

static void check_version(const struct node *version, struct diags *diags)
{
    if (!version)
        return;
    const char *at = version->type == NODE_STRING ? version->text : "";
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(at, DIGITS);

        if (digits == 0 || at[digits] != (part < 2 ? '.' : '\0')) {
            node_error(diags, version, "must be a string of three numbers with dots");
            diag_fix(diags, "write it like 1.0.0, with no suffix");
            return;
        }
        at += digits + 1;
    }
}

static void read_capabilities(struct policy *policy, const struct node *list, struct diags *diags)
{
    if (!expect_entries(list, diags))
        return;
    warn_of_slips(list, diags);
    for (size_t i = 0; i < list->count; i++) {
        const struct capability *capability = policy_declare(policy, list->items[i], diags);

        if (capability)
            capability_check(capability, list->items[i], diags);
    }
}

static void check_fields(const struct node *fields, struct diags *diags)
{
    static const char *const types[] = { "string", "number", "boolean", "object", "array", NULL };

    if (expect_type(fields, NODE_MAP, diags))
        for (size_t i = 0; i < fields->count; i++)
            expect_word(fields->items[i], types, diags);
}

/* Returns whether evaluate_action is among them. */
static bool check_exports(const struct node *list, struct diags *diags)
{
    static const char *const keys[] = { "name", "input", "output", NULL };
    bool evaluates = false;

    if (!expect_type(list, NODE_LIST, diags))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const struct node *export = list->items[i];

        if (!expect_type(export, NODE_MAP, diags))
            continue;
        const struct node *name = require_key(export, "name", "name: my_export", diags);
        if (expect_type(name, NODE_STRING, diags) && streq(name->text, "evaluate_action"))
            evaluates = true;
        check_fields(node_get(export, "input"), diags);
        check_fields(node_get(export, "output"), diags);
        warn_of_misspelt_keys(export, keys, diags);
    }
    return evaluates;
}

static void check_expose(const struct node *root, struct diags *diags)
{
    static const char *const keys[] = { "browser", "terminal", "preview", NULL };
    const struct node *version = node_get(root, "schema_version");
    const struct node *expose = node_get(root, "expose");
    bool legacy = expect_integer(version, 0, 1, diags) && version->number == 0;

    if ((legacy && expose && expose->type == NODE_BOOL) || !expect_type(expose, NODE_MAP, diags))
        return;
    for (size_t i = 0; keys[i]; i++)
        expect_type(node_get(expose, keys[i]), NODE_BOOL, diags);
    warn_of_misspelt_keys(expose, keys, diags);
}

static void read_governance(struct policy *policy, const struct node *root, bool evaluates,
                            struct diags *diags)
{
    static const char *const keys[] = { "exempt", NULL };
    const struct node *governance = node_get(root, "governance");

    policy->governs = expect_true(node_get(root, "governs"), diags);
    if (policy->governs && !evaluates) {
        node_error(diags, node_get(root, "governs"), "a governor must export evaluate_action");
        diag_fix(diags, "add \"- name: evaluate_action\" under exports");
    }
    if (expect_type(governance, NODE_MAP, diags)) {
        policy->exempt = expect_true(node_get(governance, "exempt"), diags);
        warn_of_misspelt_keys(governance, keys, diags);
    }
}

static const char *blank_fault(const char *command)
{
    return command[strspn(command, " \t\r\n")] ? NULL : "is blank";
}

/* Indented wrongly, these would be dropped as unknown and restrict nothing. */
static void warn_of_stray_restrictions(const struct node *root, struct diags *diags)
{
    static const char *const keys[] = { "hide", "readonly",    "protect",
                                        "exec", "subprocess",  "proxy_only",
                                        "ttl",  "credentials", "rules" };

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (node_get(root, keys[i])) {
            node_warning(diags, node_get(root, keys[i]), "has no effect outside sandbox:");
            diag_fix(diags, "indent it under sandbox:");
        }
    }
    if (node_get(root, "sandbox"))
        return;
    for (size_t i = 0; i < root->count; i++) {
        const struct node *nested = node_get(root->items[i], "sandbox");

        if (nested) {
            node_warning(diags, nested, "has no effect except at the top level");
            diag_fix(diags, "remove the indentation before sandbox:");
        }
    }
}

struct policy *manifest_parse(const struct text *source, const struct site *site,
                              struct diags *diags)
{
    static const char *const keys[] = {
        "name",           "version", "description", "capabilities", "exports",   "on_install",
        "on_agent_ready", "expose",  "governs",     "governance",   "resources", "secrets",
        "schema_version", "runtime", "sandbox",     NULL,
    };
    static const char *const runtimes[] = { "node", "python", NULL };
    AUTO_NODE struct node *root = node_parse_yaml(source, diags);

    if (root && root->type == NODE_NULL)
        root->type = NODE_MAP; /* An empty file: say which keys it lacks. */
    if (!expect_type(root, NODE_MAP, diags))
        return NULL;

    struct policy *policy = policy_new(diags->file);
    const struct node *name = require_key(root, "name", "name: my-app", diags);
    policy->from_manifest = true;
    policy->name = xstrdup(policy_check_name(name, diags) ? name->text : "unknown");
    check_version(require_key(root, "version", "version: 0.1.0", diags), diags);
    expect_type(node_get(root, "description"), NODE_STRING, diags);
    if (expect_word(node_get(root, "runtime"), runtimes, diags) >= 0)
        policy->runtime =
            streq(node_string(root, "runtime"), "node") ? RUNTIME_NODE : RUNTIME_PYTHON;
    read_capabilities(policy, node_get(root, "capabilities"), diags);
    read_governance(policy, root, check_exports(node_get(root, "exports"), diags), diags);
    expect_strings(node_get(root, "on_install"), NULL, blank_fault, "remove the entry", diags);
    expect_strings(node_get(root, "on_agent_ready"), NULL, NULL, NULL, diags);
    expect_variables(node_get(root, "secrets"), NULL, diags);
    check_expose(root, diags);
    resources_read(&policy->resources, node_get(root, "resources"), diags);
    sandbox_read(&policy->sandbox, node_get(root, "sandbox"), diags);
    warn_of_misspelt_keys(root, keys, diags);
    warn_of_stray_restrictions(root, diags);
    policy_compile(policy, site);
    return policy;
}
