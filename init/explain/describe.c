#include "init/explain/describe.h"

#include "init/confine/landlock.h"
#include "init/explain/describe_limits.h"

static const char *kernel_if(bool held)
{
    return held ? "kernel" : "unenforced";
}

static bool holds_network(const struct boundary *boundary)
{
    return boundary->network == NETWORK_OPEN ||
           guarantee_holds(boundary, network_guarantee(boundary));
}

static const char *broker_tier(const struct boundary *boundary)
{
    return !network_is_direct(boundary->network) && holds_network(boundary) ? "broker"
                                                                            : "unenforced";
}

static const char *tier_of(const struct boundary *boundary, const struct capability *capability)
{
    if (boundary->containment == CONTAIN_NOTHING)
        return "unenforced";
    if (capability_right(capability, MECHANISM_WRITE))
        return kernel_if(guarantee_holds(boundary, GUARANTEE_WRITES));
    switch (capability->void_scope ? MECHANISM_NONE : capability->right.mechanism) {
    case MECHANISM_READ:
        return boundary_limits_reads(boundary)
                   ? kernel_if(guarantee_holds(boundary, GUARANTEE_READS))
                   : "recorded";
    case MECHANISM_CONNECT:
        return kernel_if(holds_network(boundary));
    case MECHANISM_BIND:
    case MECHANISM_LOOPBACK:
        return kernel_if(boundary->network != NETWORK_OPEN && holds_network(boundary));
    case MECHANISM_APP_SOCKET:
        return kernel_if(boundary->identity.is_own || boundary->abi >= ABI_PATHNAME_SOCKETS);
    case MECHANISM_DEBUG:
    case MECHANISM_IPC:
        return "kernel";
    case MECHANISM_HOST:
    case MECHANISM_RANGE:
    case MECHANISM_GITHUB:
        return broker_tier(boundary);
    default:
        return "recorded";
    }
}

static void write_capabilities(struct json *json, const struct boundary *boundary)
{
    const struct policy *policy = boundary->policy;

    json_open_list(json, "capabilities");
    EACH_CAPABILITY (c, policy) {
        json_open_map(json, NULL);
        json_string(json, "capability", c->text);
        json_string(json, "tier", tier_of(boundary, c));
        json_bool(json, "extension", c->kind->is_extension);
        json_string(json, "file", capability_source(c, policy->source));
        json_number(json, "line", c->line);
        json_close(json);
    }
    json_close(json);
}

static void write_addition(struct json *json, const char *prefix, const char *scope,
                           const char *reason)
{
    AUTO_FREE char *capability = xformat("%s%s", prefix, scope);

    json_open_map(json, NULL);
    json_string(json, "capability", capability);
    json_string(json, "reason", reason);
    json_close(json);
}

static void write_added_ports(struct json *json, const char *prefix, const struct ports *all,
                              const struct ports *listed, const char *reason)
{
    for (size_t i = 0; i < all->count; i++) {
        AUTO_FREE char *port = xformat("%u", all->items[i]);

        if (all->items[i] && !ports_has(listed, all->items[i]))
            write_addition(json, prefix, port, all->items[i] == DNS_PORT ? "DNS" : reason);
    }
}

static void write_implicit(struct json *json, const struct boundary *boundary)
{
    const struct policy *policy = boundary->policy;

    json_open_list(json, "implicit");
    for (const struct grant *grant = boundary->grants;
         grant < boundary->grants + boundary->grant_count; grant++)
        if (grant->reason && grant->access)
            write_addition(json,
                           grant->access & (ACCESS_READ | ACCESS_SHOWN) ? "filesystem:read:"
                           : grant->access == ACCESS_SOCKET             ? "socket:connect:"
                           : grant->access == ACCESS_EXECUTE            ? "exec:"
                                                                        : "filesystem:write:",
                           grant->path, grant->reason);
    write_addition(json, "filesystem:read:", "/dev/stdin", "its stdio");
    write_addition(json, "filesystem:write:", "/dev/stdout", "its stdio");
    write_addition(json, "filesystem:write:", "/dev/stderr", "its stdio");
    write_added_ports(json, "network:connect:", &boundary->connect_ports, &policy->connect_ports,
                      "the broker's port");
    write_added_ports(json, "network:bind:", &boundary->bind_ports, &policy->bind_ports,
                      "BERTH_HTTP_RPC_PORT");
    json_close(json);
}

static void write_hidden(struct json *json, const struct boundary *boundary)
{
    static const char *const means[HIDING_COUNT] = {
        [HIDDEN_BY_SIBLING_RULES] = "rules on its siblings",
        [HIDDEN_BY_PERMISSIONS] = "file permissions",
        [HIDDEN_BY_OPERATOR_MOUNT] = "the operator's mount",
        [HIDDEN_BY_PRIVATE_MOUNT] = "a private mount",
        [HIDDEN_BY_FILE_GUARD] = "the file guard",
    };

    json_open_list(json, "hidden");
    for (size_t i = 0; i < boundary->hidden_count; i++) {
        json_open_map(json, NULL);
        json_string(json, "path", boundary->hidden[i].path);
        json_string(json, "by", means[boundary->hidden[i].how]);
        json_close(json);
    }
    json_close(json);
}

static void write_protected(struct json *json, const struct protection *protection)
{
    static const char *const means[PROTECTION_MEANS_COUNT] = {
        [PROTECT_BY_LANDLOCK] = "Landlock",
        [PROTECT_BY_MOUNTS] = "a private mount",
        [PROTECT_BY_GUARD] = "the file guard",
    };

    json_open_list(json, "protected");
    for (size_t i = 0; i < protection->rule_count; i++) {
        json_open_map(json, NULL);
        json_string(json, "path", protection->rules[i].path);
        json_strings(json, "except", &protection->rules[i].exceptions);
        json_bool(json, "hidden", protection->rules[i].hides);
        json_string(json, "rule", protection->rules[i].origin);
        json_string(json, "by", means[protection->means]);
        json_close(json);
    }
    json_close(json);
}

static void write_guarantees(struct json *json, const struct boundary *boundary)
{
    json_open_list(json, "guarantees");
    for (enum guarantee guarantee = 0; guarantee < GUARANTEE_COUNT; guarantee++) {
        struct standing standing = guarantee_standing(boundary, guarantee);

        if (!standing.applies)
            continue;
        json_open_map(json, NULL);
        json_string(json, "name", standing.name);
        json_bool(json, "held", standing.held_by);
        json_string(json, standing.held_by ? "by" : "needs",
                    standing.held_by ? standing.held_by : standing.needs);
        json_close(json);
    }
    json_close(json);
}

void describe_as_json(struct json *json, const struct sandbox_view *view)
{
    const struct boundary *boundary = &view->boundary;
    AUTO_STRINGS struct strings sentences = { 0 };
    AUTO_TEXT struct text words = { 0 };

    describe_in_words(&sentences, view);
    strings_join(&words, &sentences, "\n");
    json_open_map(json, NULL);
    json_string(json, "app", boundary->policy->name);
    json_string(json, "containment",
                boundary->containment == CONTAIN_BY_POLICY
                    ? "policy"
                    : containment_names[boundary->containment]);
    json_bool(json, "booted", view->is_live);
    json_number(json, "uid", boundary->identity.uid);
    json_number(json, "landlockAbi", boundary->abi);
    json_string(json, "networkClass",
                network_class_names[boundary->containment == CONTAIN_NOTHING ? NETWORK_OPEN
                                                                             : boundary->network]);
    json_bool(json, "directConnections", boundary->direct && policy_needs_broker(boundary->policy));
    write_capabilities(json, boundary);
    json_strings(json, "writePaths", &boundary->policy->write_paths);
    json_strings(json, "readPaths", &boundary->policy->read_paths);
    write_implicit(json, boundary);
    write_hidden(json, boundary);
    write_protected(json, &boundary->protection);
    sandbox_write(json, "sandbox", &boundary->policy->sandbox);
    describe_limits_as_json(json, boundary);
    write_guarantees(json, boundary);
    json_string(json, "description", words.data);
    json_close(json);
}
