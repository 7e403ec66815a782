#include "policy/policy_json.h"

#include <limits.h>
#include <stdlib.h>

#include "policy/kinds.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"
#include "policy/util/schema.h"

/* Berth's later generators write this for an app that declares no limit. */
#define UNDECLARED_PIDS 1024

/* A file of version 1 has no version key, as Berth writes it. */
#define POLICY_VERSION 1

static void read_declared(struct policy *policy, const struct node *list, struct diags *diags)
{
    if (!expect_entries(list, diags))
        return;
    for (size_t i = 0; i < list->count; i++) {
        const struct capability *capability = policy_declare(policy, list->items[i], diags);

        /* The path lists decide, not these, and some generators record scopes unchecked. */
        if (!capability || capability->right.path)
            continue;
        capability_check(capability, list->items[i], diags);

        /* The Python SDK 0.2.1 writes no bindPorts. */
        const struct right *bind = capability_right(capability, MECHANISM_BIND);
        if (bind)
            ports_add(&policy->bind_ports, bind->port);
    }
}

static void read_write_paths(struct policy *policy, const struct node *list, struct diags *diags)
{
    static const char *const devices[] = { "/dev/null", "/dev/pts", "/dev/ptmx", NULL };
    AUTO_FREE char *own = path_of_run(policy->name);

    expect_strings(list, &policy->write_paths, path_fault, "give a full, plain path", diags);
    strings_sort_unique(&policy->write_paths);
    for (size_t i = 0; i < node_count(list); i++) {
        const char *path = list->items[i]->type == NODE_STRING ? list->items[i]->text : "";

        if (path_fault(path) || path_is_declarable(path) || path_within(path, own) ||
            word_index(path, devices) >= 0)
            continue;
        node_error(diags, list->items[i],
                   "write path \"%s\" is outside /workspace, /context, /tmp and /app", path);
        diag_fix(diags, "remove it, and have the operator pass --allow filesystem:write:%s", path);
    }
}

static const char *read_path_fault(const char *path)
{
    return path[0] == '/' && strlen(path) < PATH_MAX ? NULL : path_fault(path);
}

/* Generators pass some read paths on unchecked, and "/usr/.." must be known for what it is. */
static char *path_tidy(const char *path)
{
    AUTO_STRINGS struct strings segments = { 0 };
    struct text tidy = { 0 };

    strings_split(&segments, path, "/");
    for (size_t i = 0; i < segments.count; i++) {
        if (streq(segments.items[i], ".."))
            text_cut(&tidy, tidy.length
                                ? (size_t)((char *)memrchr(tidy.data, '/', tidy.length) - tidy.data)
                                : 0);
        else if (!streq(segments.items[i], "."))
            text_printf(&tidy, "/%s", segments.items[i]);
    }
    text_puts(&tidy, tidy.length ? "" : "/");
    return text_take(&tidy);
}

static void read_read_paths(struct policy *policy, const struct node *list, struct diags *diags)
{
    AUTO_STRINGS struct strings given = { 0 };

    expect_strings(list, &given, read_path_fault, "give a full path", diags);
    for (size_t i = 0; i < given.count; i++)
        strings_adopt(&policy->read_paths, path_tidy(given.items[i]));
    strings_sort_unique(&policy->read_paths);
}

static void read_ports(struct ports *out, const struct node *list, struct diags *diags)
{
    if (!expect_type(list, NODE_LIST, diags))
        return;
    for (size_t i = 0; i < list->count; i++)
        expect_integer(list->items[i], 1, UINT16_MAX, diags);
    node_ports(list, out);
}

static void read_cgroup_limits(struct resources *out, const struct node *map, struct diags *diags)
{
    if (!expect_type(map, NODE_MAP, diags))
        return;
    const char *pids = node_string(map, "pids.max"), *memory = node_string(map, "memory.max");
    const char *cpu = node_string(map, "cpu.max");
    uint64_t number;

    if (pids && parse_number(pids, INT32_MAX, &number) && number != UNDECLARED_PIDS)
        out->pids = (int64_t)number;
    if (memory && parse_number(memory, INT64_MAX, &number))
        out->memory_mb = (int64_t)(number >> 20);
    if (cpu)
        out->cpu = (double)strtoul(cpu, NULL, 10) / 100000;
}

static bool check_version(const struct node *version, struct diags *diags)
{
    if (!expect_integer(version, 1, INT32_MAX, diags) || version->number <= POLICY_VERSION)
        return true;
    node_error(diags, version, "the file is of format %s, and this agent-init reads up to %d",
               version->text, POLICY_VERSION);
    diag_fix(diags, "use a newer agent-init, or compile the policy again with this one");
    return false;
}

struct policy *policy_parse(const struct text *source, struct diags *diags)
{
    static const char *const keys[] = {
        "appName",
        "declaredCapabilities",
        "writePaths",
        "readPaths",
        "networkPorts",
        "meshPeers",
        "networkUnrestricted",
        "cgroupLimits",
        "bindPorts",
        "resources",
        "sandbox",
        VERSION_KEY,
        NULL,
    };
    AUTO_NODE struct node *root = node_parse_json(source, diags);

    if (!expect_type(root, NODE_MAP, diags) || !check_version(node_get(root, VERSION_KEY), diags))
        return NULL;

    struct policy *policy = policy_new(diags->file);
    const struct node *name = require_key(root, "appName", "\"appName\": \"my-app\"", diags);
    policy->name = xstrdup(policy_check_name(name, diags) ? name->text : "unknown");
    read_declared(policy,
                  require_key(root, "declaredCapabilities", "\"declaredCapabilities\": []", diags),
                  diags);
    read_write_paths(policy, require_key(root, "writePaths", "\"writePaths\": []", diags), diags);
    read_read_paths(policy, node_get(root, "readPaths"), diags);
    read_ports(&policy->connect_ports, node_get(root, "networkPorts"), diags);
    policy->unrestricted = expect_true(node_get(root, "networkUnrestricted"), diags);
    expect_strings(node_get(root, "meshPeers"), &policy->mesh_peers, NULL, NULL, diags);
    read_ports(&policy->bind_ports, node_get(root, "bindPorts"), diags);
    read_cgroup_limits(&policy->resources, node_get(root, "cgroupLimits"), diags);
    resources_read(&policy->resources, node_get(root, "resources"), diags);
    sandbox_read(&policy->sandbox, node_get(root, "sandbox"), diags);
    warn_of_misspelt_keys(root, keys, diags);
    for (size_t i = 0; i < root->count; i++)
        if (word_index(root->items[i]->key, keys) < 0)
            strings_add(&policy->unknown_keys, root->items[i]->key);
    return policy;
}

void policy_format(struct text *out, const struct policy *policy)
{
    struct json json = { .out = out, .indent = true };

    json_open_map(&json, NULL);
    json_string(&json, "appName", policy->name);
    json_open_list(&json, "declaredCapabilities");
    for (size_t i = 0; i < policy->capability_count; i++)
        json_string(&json, NULL, policy->capabilities[i].text);
    json_close(&json);
    json_strings(&json, "writePaths", &policy->write_paths);
    json_strings(&json, "readPaths", &policy->read_paths);
    json_ports(&json, "networkPorts", &policy->connect_ports);
    json_bool(&json, "networkUnrestricted", policy->unrestricted);
    json_strings(&json, "meshPeers", &policy->mesh_peers);
    json_ports(&json, "bindPorts", &policy->bind_ports);
    resources_write(&json, "resources", &policy->resources);
    if (policy->sandbox.present)
        sandbox_write(&json, "sandbox", &policy->sandbox);
    json_close(&json);
}

static void code_capability(struct codec *codec, void *value)
{
    struct capability *capability = value;
    AUTO_FREE char *text = NULL;

    codec_string(codec, "text", codec->action == CODEC_READ ? &text : &capability->text);
    codec_require(codec, "text", text && capability_parse(capability, text));
    CODEC_NUMBER(codec, "line", capability->line, 0, UINT32_MAX);
    codec_bool(codec, "operator", &capability->from_operator);
    if (codec->action == CODEC_READ ? node_get(codec->map, "live") != NULL : capability->is_live)
        codec_bool(codec, "live", &capability->is_live);
}

/* The block is written as in a manifest, which has no place for the lines of its rules. */
static void write_sandbox(struct json *json, const struct sandbox *sandbox)
{
    if (sandbox->present)
        sandbox_write(json, "sandbox", sandbox);
    json_open_list(json, "ruleLines");
    for (size_t i = 0; i < sandbox->rule_count; i++)
        json_number(json, NULL, sandbox->rules[i].line);
    json_close(json);
}

static void read_sandbox(struct codec *codec, struct sandbox *sandbox)
{
    const struct node *lines = node_get(codec->map, "ruleLines");
    AUTO_DIAGS struct diags diags = { 0 };

    sandbox_read(sandbox, node_get(codec->map, "sandbox"), &diags);
    codec_require(codec, "sandbox", diags.errors == 0 && node_count(lines) == sandbox->rule_count);
    for (size_t i = 0; i < smaller(node_count(lines), sandbox->rule_count); i++)
        if (lines->items[i]->number >= 0 && lines->items[i]->number <= UINT32_MAX)
            sandbox->rules[i].line = (unsigned)lines->items[i]->number;
}

static void code_fields(struct codec *codec, void *value)
{
    struct policy *policy = value;
    struct resources *resources = &policy->resources;

    codec_string(codec, "source", &policy->source);
    codec_string(codec, "name", &policy->name);
    CODEC_LIST(codec, "capabilities", policy->capabilities, policy->capability_count,
               code_capability);
    codec_strings(codec, "write", &policy->write_paths);
    codec_strings(codec, "read", &policy->read_paths);
    codec_ports(codec, "connect", &policy->connect_ports);
    codec_bool(codec, "unrestricted", &policy->unrestricted);
    codec_strings(codec, "peers", &policy->mesh_peers);
    codec_ports(codec, "bind", &policy->bind_ports);
    if (codec->action == CODEC_WRITE ? policy->asks : node_get(codec->map, "asks") != NULL)
        codec_bool(codec, "asks", &policy->asks);
    CODEC_NUMBER(codec, "pids", resources->pids, 0, INT64_MAX);
    CODEC_NUMBER(codec, "memory", resources->memory_mb, 0, INT64_MAX);
    CODEC_NUMBER(codec, "gpu", resources->gpu, 0, INT64_MAX);
    if (node_get(codec->map, "millicores")) /* as the first release wrote it */
        resources->cpu = (double)codec_number(codec, "millicores", 0, 0, INT64_MAX) / 1000;
    else
        codec_real(codec, "cpu", &resources->cpu);
    if (codec->action == CODEC_WRITE)
        write_sandbox(codec->json, &policy->sandbox);
    else
        read_sandbox(codec, &policy->sandbox);
}

void codec_policy(struct codec *codec, const char *key, struct policy **policy)
{
    if (codec->action == CODEC_READ)
        *policy = xalloc(sizeof(**policy));
    if (codec->action == CODEC_FREE)
        policy_release(policy);
    else
        codec_map(codec, key, code_fields, *policy);
}
