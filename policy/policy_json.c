#include "policy/policy_json.h"

#include <limits.h>
#include <stdlib.h>

#include "policy/util/file.h"
#include "policy/util/schema.h"

/* Berth's later generators write this for an app that declares no limit. */
#define UNDECLARED_PIDS 1024

static void read_declared(struct policy *policy, const struct node *list, struct diags *diags)
{
    if (!expect_entries(list, diags))
        return;
    for (size_t i = 0; i < list->count; i++) {
        const struct capability *capability = policy_declare(policy, list->items[i], diags);

        /* The path lists decide, not these, and some generators record scopes unchecked. */
        if (!capability || capability->path)
            continue;
        capability_check(capability, list->items[i], diags);

        /* The Python SDK 0.2.1 writes no bindPorts. */
        if (capability->kind == GRANT_BIND && !capability->void_scope)
            ports_add(&policy->bind_ports, capability->port);
        if (capability->kind == GRANT_TERMINAL)
            ports_add(&policy->bind_ports, TERMINAL_PORT);
    }
}

static void read_write_paths(struct policy *policy, const struct node *list, struct diags *diags)
{
    static const char *const devices[] = { "/dev/null", "/dev/pts", "/dev/ptmx", NULL };
    AUTO_FREE char *own = xformat("/run/berth/%s", policy->name);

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

struct policy *policy_parse(const struct text *source, struct diags *diags)
{
    static const char *const keys[] = {
        "appName",   "declaredCapabilities", "writePaths",   "readPaths", "networkPorts",
        "meshPeers", "networkUnrestricted",  "cgroupLimits", "bindPorts", "sandbox",
        NULL,
    };
    AUTO_NODE struct node *root = node_parse_json(source, diags);

    if (!expect_type(root, NODE_MAP, diags))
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
    sandbox_read(&policy->sandbox, node_get(root, "sandbox"), diags);
    warn_of_misspelt_keys(root, keys, diags);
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
    if (policy->sandbox.present)
        sandbox_write(&json, "sandbox", &policy->sandbox);
    json_close(&json);
}

void policy_export(struct json *json, const char *key, const struct policy *policy)
{
    json_open_map(json, key);
    json_exact(json, "source", policy->source);
    json_string(json, "name", policy->name);
    json_open_list(json, "capabilities");
    for (size_t i = 0; i < policy->capability_count; i++) {
        json_open_map(json, NULL);
        json_exact(json, "text", policy->capabilities[i].text);
        json_number(json, "line", policy->capabilities[i].line);
        json_bool(json, "operator", policy->capabilities[i].from_operator);
        json_close(json);
    }
    json_close(json);
    json_exact_strings(json, "write", &policy->write_paths);
    json_exact_strings(json, "read", &policy->read_paths);
    json_ports(json, "connect", &policy->connect_ports);
    json_bool(json, "unrestricted", policy->unrestricted);
    json_strings(json, "peers", &policy->mesh_peers);
    json_ports(json, "bind", &policy->bind_ports);
    json_number(json, "pids", policy->resources.pids);
    json_number(json, "memory", policy->resources.memory_mb);
    json_number(json, "gpu", policy->resources.gpu);
    json_number(json, "millicores",
                policy->resources.cpu < 1e9 ? (int64_t)(policy->resources.cpu * 1000) : 0);
    if (policy->sandbox.present)
        sandbox_write(json, "sandbox", &policy->sandbox);
    json_open_list(json, "ruleLines");
    for (size_t i = 0; i < policy->sandbox.rule_count; i++)
        json_number(json, NULL, policy->sandbox.rules[i].line);
    json_close(json);
    json_close(json);
}

struct policy *policy_import(const struct node *node)
{
    const struct node *list = node_get(node, "capabilities"), *lines = node_get(node, "ruleLines");
    AUTO_FREE char *source = node_exact(node_get(node, "source"));
    AUTO_DIAGS struct diags diags = { 0 };

    if (!node_string(node, "name"))
        return NULL;
    struct policy *policy = policy_new(source);
    policy->name = xstrdup(node_string(node, "name"));
    for (size_t i = 0; i < node_count(list); i++) {
        AUTO_FREE char *text = node_exact(node_get(list->items[i], "text"));
        struct node place = { .type = text ? NODE_STRING : NODE_NULL, .text = text, .index = i };
        struct capability *capability = policy_declare(policy, &place, &diags);

        if (capability) {
            capability->line = (unsigned)node_number(list->items[i], "line");
            capability->from_operator = node_number(list->items[i], "operator");
        }
    }
    node_exact_strings(node_get(node, "write"), &policy->write_paths);
    node_exact_strings(node_get(node, "read"), &policy->read_paths);
    node_ports(node_get(node, "connect"), &policy->connect_ports);
    policy->unrestricted = node_number(node, "unrestricted");
    expect_strings(node_get(node, "peers"), &policy->mesh_peers, NULL, NULL, &diags);
    node_ports(node_get(node, "bind"), &policy->bind_ports);
    policy->resources = (struct resources){
        .cpu = (double)node_number(node, "millicores") / 1000,
        .memory_mb = node_number(node, "memory"),
        .gpu = node_number(node, "gpu"),
        .pids = node_number(node, "pids"),
    };
    sandbox_read(&policy->sandbox, node_get(node, "sandbox"), &diags);
    for (size_t i = 0; i < smaller(node_count(lines), policy->sandbox.rule_count); i++)
        if (lines->items[i]->number >= 0 && lines->items[i]->number <= UINT32_MAX)
            policy->sandbox.rules[i].line = (unsigned)lines->items[i]->number;
    if (diags.errors)
        policy_release(&policy);
    return policy;
}
