#include "policy/lint.h"

/* Comparing every credential's hosts with every grant is quadratic. Real manifests stay far below
 * this; one made to stall the boot loses only some warnings. */
#define GLOB_STEPS_MAX ((uint64_t)1 << 28)

void lint_report(const struct lint *lint, const struct capability *capability, bool is_error,
                 const char *format, ...)
{
    const char *list = lint->policy->from_manifest ? "capabilities" : "declaredCapabilities";
    AUTO_FREE char *path = xformat("%s.%zu", list, capability->index);
    va_list args;

    lint->diags->file = capability->from_operator ? "--allow" : lint->policy->source;
    va_start(args, format);
    diag_add(lint->diags, is_error, capability->line, capability->from_operator ? "" : path, format,
             args);
    va_end(args);
    lint->diags->file = lint->policy->source;
}

void lint_left_out(const struct lint *lint, const struct capability *capability, const char *key)
{
    lint_report(lint, capability, false,
                "\"%s\" has no effect: the policy file's %s decides, and leaves it out",
                capability->text, key);
    diag_fix(lint->diags, "put it in %s too, or compile the policy from a berth.yml", key);
}

static bool may_be_granted(struct lint *lint, const char *glob)
{
    const struct policy *policy = lint->policy;
    uint64_t length = strlen(glob);

    for (size_t i = 0; i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];
        const char *granted = capability->right.mechanism == MECHANISM_GITHUB
                                  ? GITHUB_HOST
                                  : capability->right.host.glob;

        lint->glob_steps += granted ? length * strlen(granted) : 1;
        if (lint->glob_steps > GLOB_STEPS_MAX ||
            (granted && (glob_match(granted, glob) || glob_match(glob, granted))))
            return true;
    }
    return false;
}

static void lint_credential(struct lint *lint, const struct credential *credential)
{
    AUTO_FREE char *path = xformat("sandbox.credentials.%.200s", credential->name);

    for (size_t i = 0; i < credential->scopes.count; i++) {
        const char *glob = credential->hosts[i].glob;

        if (streq(glob, "*")) {
            diag_warning(lint->diags, credential->line, path,
                         "the real value would go to any host that the app can reach");
            diag_fix(lint->diags, "name the hosts that it is for");
        } else if (!may_be_granted(lint, glob)) {
            diag_warning(lint->diags, credential->line, path, "no capability grants %s", glob);
            diag_fix(lint->diags, "add network:host:%s", credential->scopes.items[i]);
        }
    }
}

static void lint_rules(const struct lint *lint)
{
    const struct sandbox *sandbox = &lint->policy->sandbox;

    if (!network_is_direct(lint->network) || policy_needs_broker(lint->policy))
        return;
    for (size_t i = 0; i < sandbox->rule_count; i++) {
        if (sandbox->rules[i].subject != SUBJECT_HOST &&
            sandbox->rules[i].subject != SUBJECT_REQUEST)
            continue;
        AUTO_FREE char *path = xformat("sandbox.rules.%zu", i);
        diag_warning(lint->diags, sandbox->rules[i].line, path,
                     "this rule is unenforced: the app connects directly, not through the broker");
        diag_fix(lint->diags, "replace network:connect with network:host:HOST:PORT");
    }
}

void policy_lint(const struct policy *policy, const struct site *site, struct diags *diags)
{
    struct lint lint = { policy, diags, policy_network_class(policy, site), 0 };

    diags->file = policy->source;
    EACH_CAPABILITY (capability, policy)
        if (capability->kind->lint && !capability->void_scope)
            capability->kind->lint(capability, &lint);
    lint_rules(&lint);
    for (size_t i = 0; i < policy->sandbox.credential_count; i++)
        lint_credential(&lint, &policy->sandbox.credentials[i]);
}
