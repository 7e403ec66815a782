/* Traps: policies whose lines are each valid but do not, together, do what they seem to. */
#include "policy/policy.h"
#include "policy/util/file.h"

/* Comparing every credential's hosts with every grant is quadratic. Real manifests stay far below
 * this; one made to stall the boot loses only some warnings. */
#define GLOB_STEPS_MAX ((uint64_t)1 << 28)

struct linter {
    const struct policy *policy;
    struct diags *diags;
    enum network_class class;
    uint64_t glob_steps;
};

static PRINTF(4, 5) void report(const struct linter *linter, const struct capability *capability,
                                bool is_error, const char *format, ...)
{
    const char *list = linter->policy->from_manifest ? "capabilities" : "declaredCapabilities";
    AUTO_FREE char *path = xformat("%s.%zu", list, capability->index);
    va_list args;

    linter->diags->file = capability->from_operator ? "--allow" : linter->policy->source;
    va_start(args, format);
    diag_add(linter->diags, is_error, capability->line, capability->from_operator ? "" : path,
             format, args);
    va_end(args);
    linter->diags->file = linter->policy->source;
}

/* The key whose value fails to give what a capability declares, or NULL. */
static const char *lacking_key(const struct policy *policy, const struct capability *capability)
{
    if (capability->void_scope)
        return NULL;
    if (capability->kind == GRANT_WRITE && !paths_cover(&policy->write_paths, capability->path))
        return "writePaths";
    if (capability->kind == GRANT_READ && !paths_cover(&policy->read_paths, capability->path))
        return "readPaths";
    if (capability->kind != GRANT_CONNECT || policy->unrestricted)
        return NULL;
    if (capability->port == 0)
        return "networkUnrestricted";
    return ports_has(&policy->connect_ports, capability->port) ? NULL : "networkPorts";
}

/* Only a policy file can bring this about. */
static void lint_lists(const struct linter *linter)
{
    for (size_t i = 0; i < linter->policy->capability_count; i++) {
        const struct capability *capability = &linter->policy->capabilities[i];
        const char *key = lacking_key(linter->policy, capability);

        if (key) {
            report(linter, capability, false,
                   "\"%s\" has no effect: the policy file's %s decides, and leaves it out",
                   capability->text, key);
            diag_fix(linter->diags, "put it in %s too, or compile the policy from a berth.yml",
                     key);
        }
    }
}

static void lint_writes(const struct linter *linter)
{
    const struct policy *policy = linter->policy;

    for (size_t i = 0; i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];

        if (capability->kind != GRANT_WRITE || capability->void_scope)
            continue;
        if (policy->read_paths.count && !paths_cover(&policy->read_paths, capability->path)) {
            report(linter, capability, false,
                   "%s can be written but not read: reads are confined, and write does not "
                   "imply read",
                   capability->path);
            diag_fix(linter->diags, "add filesystem:read:%s", capability->path);
        }
        if (paths_cover(&policy->sandbox.hide, capability->path)) {
            report(linter, capability, false, "%s is both granted and hidden, which boot refuses",
                   capability->path);
            diag_fix(linter->diags, "write somewhere else, or take it out of sandbox.hide");
        }
        if (path_is_in_node_modules(capability->path)) {
            report(linter, capability, false,
                   "a write path in node_modules is never created, and "
                   "Berth's SDKs refuse it from 0.3.0");
            diag_fix(linter->diags, "write somewhere else");
        }
    }
}

static void lint_reads(const struct linter *linter)
{
    const struct capability *read = policy_find(linter->policy, GRANT_READ);

    if (read && !read->from_operator && strings_has_sorted(&linter->policy->read_paths, "/")) {
        report(linter, read, false, "everything stays readable, because the app's folder is /");
        diag_fix(linter->diags, "put the app in a folder of its own, such as WORKDIR /app");
    }
}

static void lint_network(const struct linter *linter)
{
    const struct policy *policy = linter->policy;
    const struct capability *localhost = policy_find(policy, GRANT_LOCALHOST);
    const struct capability *private = policy_find(policy, GRANT_PRIVATE);
    const struct capability *brokered = policy_find(policy, GRANT_HOST);

    if (!brokered)
        brokered = policy_find(policy, GRANT_GITHUB);
    if (localhost && linter->class == NETWORK_PORTS) {
        report(linter, localhost, true,
               "network:localhost cannot be held together with a direct port");
        diag_fix(linter->diags, "replace network:connect:PORT with network:host:HOST:PORT, which "
                                "goes through the broker, or grant network:connect:*");
    }
    if (brokered && linter->class >= NETWORK_PORTS) {
        report(linter, brokered, false,
               "host, request and GitHub rules are unenforced: with direct connections granted, "
               "the app can go around the broker");
        diag_fix(linter->diags, "replace network:connect with network:host:HOST:PORT");
    }
    if (private && !brokered) {
        report(linter, private, false, "network:private has no effect without a host grant");
        diag_fix(linter->diags, "add network:host:NAME for the host in that range");
    }
}

static bool may_be_granted(struct linter *linter, const char *glob)
{
    const struct policy *policy = linter->policy;
    uint64_t length = strlen(glob);

    for (size_t i = 0; i < policy->capability_count; i++) {
        const struct capability *capability = &policy->capabilities[i];
        const char *granted =
            capability->kind == GRANT_GITHUB ? GITHUB_HOST : capability->host.glob;

        linter->glob_steps += granted ? length * strlen(granted) : 1;
        if (linter->glob_steps > GLOB_STEPS_MAX ||
            (granted && (glob_match(granted, glob) || glob_match(glob, granted))))
            return true;
    }
    return false;
}

static void lint_credential(struct linter *linter, const struct credential *credential)
{
    AUTO_FREE char *path = xformat("sandbox.credentials.%.200s", credential->name);

    for (size_t i = 0; i < credential->scopes.count; i++) {
        const char *glob = credential->hosts[i].glob;

        if (streq(glob, "*")) {
            diag_warning(linter->diags, credential->line, path,
                         "the real value would go to any host that the app can reach");
            diag_fix(linter->diags, "name the hosts that it is for");
        } else if (!may_be_granted(linter, glob)) {
            diag_warning(linter->diags, credential->line, path, "no capability grants %s", glob);
            diag_fix(linter->diags, "add network:host:%s", credential->scopes.items[i]);
        }
    }
}

static void lint_rules(const struct linter *linter)
{
    const struct sandbox *sandbox = &linter->policy->sandbox;

    if (linter->class < NETWORK_PORTS || policy_needs_broker(linter->policy))
        return;
    for (size_t i = 0; i < sandbox->rule_count; i++) {
        if (sandbox->rules[i].subject > SUBJECT_REQUEST)
            continue;
        AUTO_FREE char *path = xformat("sandbox.rules.%zu", i);
        diag_warning(linter->diags, sandbox->rules[i].line, path,
                     "this rule is unenforced: the app connects directly, not through the broker");
        diag_fix(linter->diags, "replace network:connect with network:host:HOST:PORT");
    }
}

void policy_lint(const struct policy *policy, const struct site *site, struct diags *diags)
{
    struct linter linter = { policy, diags, policy_network_class(policy, site), 0 };

    diags->file = policy->source;
    lint_lists(&linter);
    lint_writes(&linter);
    lint_reads(&linter);
    lint_network(&linter);
    lint_rules(&linter);
    for (size_t i = 0; i < policy->sandbox.credential_count; i++)
        lint_credential(&linter, &policy->sandbox.credentials[i]);
}
