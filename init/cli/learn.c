#include "init/cli/learn.h"

#include "init/cli/page.h"
#include "init/explain/answer.h"
#include "init/log/log.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/tracing.h"
#include "policy/kinds.h"
#include "policy/util/file.h"
#include "policy/util/node_yaml.h"

#define WRITE "filesystem:write:"

struct draft {
    const char *scratch;
    struct strings capabilities;
    struct strings flags; /* what a manifest may not name */
    bool goes_direct, limits_reads, guards_github;
};

/* A boot moves TMPDIR to the app's own folder, and grants these devices unasked. */
static bool needs_no_grant(const struct draft *draft, const char *path)
{
    return streq(path, "/dev/null") || streq(path, "/dev/tty") || path_within(path, "/dev/shm") ||
           path_within(path, draft->scratch);
}

static bool has_ancestor(const struct strings *writes, const char *capability)
{
    AUTO_FREE char *ancestor = xstrdup(capability);

    for (char *slash; (slash = strrchr(ancestor, '/'));) {
        *slash = '\0';
        if (strings_has_sorted(writes, ancestor))
            return true;
    }
    return false;
}

/* A path that no capability can spell, or that Berth's SDKs refuse, gives way to its parent. */
static char *grantable_part(const char *path)
{
    if (!strpbrk(path, "*\r\n") && !path_is_in_node_modules(path))
        return xstrdup(path);
    AUTO_FREE char *parent = path_parent(path);
    return grantable_part(parent);
}

static void grant_path(struct draft *draft, const char *path)
{
    struct strings *list = path_is_declarable(path) ? &draft->capabilities : &draft->flags;

    strings_adopt(list, xformat(WRITE "%s", path));
    if (draft->limits_reads)
        strings_adopt(list, xformat("filesystem:read:%s", path));
}

static void learn_writes(struct draft *draft, const struct strings *used)
{
    AUTO_STRINGS struct strings writes = { 0 };

    for (size_t i = 0; i < used->count; i++) {
        if (!starts_with(used->items[i], WRITE))
            continue;
        AUTO_FREE char *path = grantable_part(used->items[i] + strlen(WRITE));
        if (streq(path, "/dev/ptmx") || path_within(path, "/dev/pts"))
            strings_add(&draft->capabilities, "terminal:attach:*");
        else if (!needs_no_grant(draft, path))
            strings_adopt(&writes, xformat(WRITE "%s", path));
    }
    strings_sort_unique(&writes);
    for (size_t i = 0; i < writes.count; i++)
        if (!has_ancestor(&writes, writes.items[i]))
            grant_path(draft, writes.items[i] + strlen(WRITE));
}

/* Beside a direct port, host grants would be no boundary, and network:localhost is an error. */
static void learn_network(struct draft *draft, const struct strings *used)
{
    bool has_localhost = strings_has(used, "network:localhost:*");

    for (size_t i = 0; i < used->count; i++)
        draft->goes_direct |= starts_with(used->items[i], "network:connect:");
    if (draft->goes_direct && (has_localhost || strings_has(used, "network:connect:*"))) {
        strings_add(&draft->capabilities, "network:connect:*");
        return;
    }
    for (size_t i = 0; i < used->count; i++) {
        struct capability capability;

        if (!starts_with(used->items[i], "network:") ||
            !capability_parse(&capability, used->items[i]))
            continue;
        if (draft->goes_direct && capability.right.mechanism == MECHANISM_HOST &&
            capability.right.host.port == PORT_UNSTATED)
            strings_split(&draft->capabilities, "network:connect:80 network:connect:443", " ");
        else if (draft->goes_direct && capability.right.mechanism == MECHANISM_HOST)
            strings_adopt(&draft->capabilities,
                          xformat("network:connect:%d", capability.right.host.port));
        else if (!(draft->goes_direct && capability.right.mechanism == MECHANISM_RANGE) &&
                 !(draft->guards_github && streq(capability.scope, GITHUB_HOST)))
            strings_add(&draft->capabilities, capability.text);
        capability_free(&capability);
    }
}

/* An app's runtime checks its exports against the manifest, so all but the grants is kept. */
static struct node *read_existing(const struct plan *plan)
{
    AUTO_FREE char *policy_path = NULL, *manifest_path = NULL;
    AUTO_DIAGS struct diags ignored = { 0 };
    AUTO_TEXT struct text source = { 0 };

    plan_default_files(plan->settings, &plan->berth, &policy_path, &manifest_path);
    if (!manifest_path || !file_read_source(manifest_path, &source, &ignored))
        return NULL;
    return node_parse_yaml(&source, &ignored);
}

static bool is_observable(enum mechanism mechanism)
{
    return mechanism == MECHANISM_WRITE || mechanism == MECHANISM_CONNECT ||
           mechanism == MECHANISM_BIND || mechanism == MECHANISM_LOOPBACK ||
           mechanism == MECHANISM_HOST || mechanism == MECHANISM_RANGE;
}

/* A run shows nothing about these, so it is no reason to drop them. */
static void keep_unobservable(struct draft *draft, const struct node *list)
{
    for (size_t i = 0; i < node_count(list); i++) {
        struct capability capability;

        if (!list->items[i]->text || !capability_parse(&capability, list->items[i]->text))
            continue;
        draft->limits_reads |= capability.right.mechanism == MECHANISM_READ;
        draft->guards_github |= capability.right.mechanism == MECHANISM_GITHUB;
        if (!is_observable(capability.right.mechanism) || capability.kind->fixed)
            strings_add(&draft->capabilities, capability.text);
        capability_free(&capability);
    }
}

/* JSON is YAML too, but for surrogate pairs, so text stays as it is where it can. */
static void write_scalar(struct text *out, const char *string)
{
    AUTO_TEXT struct text safe = { 0 };

    text_puts_safe(&safe, string);
    if (made_of(string, LOWERCASE UPPERCASE DIGITS "_-./:*") && strchr(LOWERCASE, *string) &&
        !ends_with(string, ":") &&
        word_index(string,
                   (const char *[]){ "true", "false", "null", "yes", "no", "on", "off", NULL }) < 0)
        text_puts(out, string);
    else if (streq(text_string(&safe), string) && !strpbrk(string, "\"\\"))
        text_printf(out, "\"%s\"", string);
    else
        json_string(&(struct json){ .out = out }, NULL, string);
}

/* Follows a key's colon or a list's dash. */
static void write_value(struct text *out, const struct node *node, int indent)
{
    if (node->count == 0) {
        text_puts(out, " ");
        if (node->type == NODE_STRING)
            write_scalar(out, node->text);
        else
            node_write(&(struct json){ .out = out }, NULL, node);
    }
    for (size_t i = 0; i < node->count; i++) {
        if (i == 0 && node->type == NODE_MAP && !node->key)
            text_puts(out, " ");
        else
            text_printf(out, "\n%*s", indent, "");
        if (node->items[i]->key)
            write_scalar(out, node->items[i]->key);
        text_puts(out, node->items[i]->key ? ":" : "-");
        write_value(out, node->items[i], indent + 2);
    }
}

static void write_manifest(struct text *out, const struct draft *draft, const struct node *existing)
{
    text_printf(out, "# Learned from one run. %s\n",
                draft->limits_reads
                    ? "Reads were not watched, so the earlier read grants are kept."
                    : "Reads stay open until you add a filesystem:read capability.");
    if (draft->goes_direct)
        text_puts(out, "# The command went around the proxy, so only its ports can be granted, not "
                       "its hosts.\n");
    text_puts(out, node_get(existing, "name") ? "" : "name: app\n");
    text_puts(out, node_get(existing, "version") ? "" : "version: 0.1.0\n");
    for (size_t i = 0; existing && existing->type == NODE_MAP && i < existing->count; i++) {
        if (streq(existing->items[i]->key, "capabilities"))
            continue;
        write_scalar(out, existing->items[i]->key);
        text_puts(out, ":");
        write_value(out, existing->items[i], 2);
        text_puts(out, "\n");
    }
    text_puts(out, draft->capabilities.count ? "capabilities:" : "capabilities: []");
    for (size_t i = 0; i < draft->capabilities.count; i++) {
        text_puts(out, "\n  - ");
        write_scalar(out, draft->capabilities.items[i]);
    }
    if (draft->flags.count)
        text_puts(out, "\n# A manifest may not name these paths, so pass them to agent-init:");
    for (size_t i = 0; i < draft->flags.count; i++) {
        AUTO_TEXT struct text flag = { 0 };

        write_allow_flag(&flag, draft->flags.items[i]);
        text_puts(out, "\n#   ");
        text_puts_safe(out, flag.data);
    }
}

int mode_learn(struct run *run, const struct invocation *invocation)
{
    AUTO_STRINGS struct strings used = { 0 };
    struct draft draft = { 0 };
    struct text manifest = { 0 };

    (void)invocation;
    log_warning(NULL, "--learn runs this command unconfined; use it only on one that you trust");
    int exit_code = run_stages(run);
    AUTO_NODE struct node *existing = read_existing(run->runtime.plan);

    draft.scratch = run->runtime.plan->private_folder;
    tracing_collect(&used);
    strings_add_all(&used, helpers_used());
    keep_unobservable(&draft, node_get(existing, "capabilities"));
    learn_writes(&draft, &used);
    learn_network(&draft, &used);
    strings_sort_unique(&draft.capabilities);
    write_manifest(&manifest, &draft, existing);
    print_document(&manifest);
    if (exit_code != 0)
        log_warning(NULL, "the command exited with status %d, so it may need more than this",
                    exit_code);
    return exit_code;
}
