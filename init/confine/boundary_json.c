/* A booted boundary as JSON, for --exec, and for --describe and --why from either side of it. */
#include "init/confine/boundary.h"

#include "policy/policy_json.h"

void boundary_export(struct json *json, const char *key, const struct boundary *boundary)
{
    json_open_map(json, key);
    policy_export(json, "policy", boundary->policy);
    json_number(json, "containment", boundary->containment);
    identity_export(json, "identity", &boundary->identity);
    json_number(json, "abi", boundary->abi);
    json_exact(json, "folder", boundary->folder);
    json_open_list(json, "grants");
    for (size_t i = 0; i < boundary->grant_count; i++) {
        const struct grant *grant = &boundary->grants[i];

        json_open_map(json, NULL);
        json_exact(json, "path", grant->path);
        json_exact(json, "real", grant->real);
        json_number(json, "access", grant->access);
        json_exact(json, "reason", grant->reason);
        json_bool(json, "wasAbsent", grant->was_absent);
        json_close(json);
    }
    json_close(json);
    json_open_list(json, "hidden");
    for (size_t i = 0; i < boundary->hidden_count; i++) {
        json_open_map(json, NULL);
        json_exact(json, "path", boundary->hidden[i].path);
        json_number(json, "how", boundary->hidden[i].how);
        json_exact(json, "witness", boundary->hidden[i].witness);
        json_close(json);
    }
    json_close(json);
    json_number(json, "network", boundary->network);
    json_ports(json, "connect", &boundary->connect_ports);
    json_ports(json, "bind", &boundary->bind_ports);
    json_bool(json, "guarded", boundary->guarded);
    json_number(json, "fenceTtl", boundary->fence.ttl);
    json_bool(json, "ownListeners", boundary->fence.own_listeners);
    json_exact(json, "guardFault", boundary->guard_fault);
    json_close(json);
}

static bool import_grant(struct boundary *boundary, const struct node *node)
{
    struct grant *grant = APPEND(boundary->grants, boundary->grant_count);

    *grant = (struct grant){
        .path = node_exact(node_get(node, "path")),
        .real = node_exact(node_get(node, "real")),
        .access = (enum access)node_number(node, "access"),
        .reason = node_exact(node_get(node, "reason")),
        .was_absent = node_number(node, "wasAbsent"),
    };
    if (grant->real && grant->access == ACCESS_WRITE)
        strings_add(&boundary->writable, grant->real);
    return grant->path && grant->real;
}

static bool import_hidden(struct boundary *boundary, const struct node *node)
{
    struct hidden *hidden = APPEND(boundary->hidden, boundary->hidden_count);

    *hidden = (struct hidden){
        .path = node_exact(node_get(node, "path")),
        .how = (enum hiding)node_number(node, "how"),
        .witness = node_exact(node_get(node, "witness")),
    };
    return hidden->path && hidden->how <= HIDDEN_NOT;
}

bool boundary_import(struct boundary *out, const struct node *node)
{
    const struct node *grants = node_get(node, "grants"), *hidden = node_get(node, "hidden");

    *out = (struct boundary){
        .policy = policy_import(node_get(node, "policy")),
        .containment = (enum containment)node_number(node, "containment"),
        .identity = identity_import(node_get(node, "identity")),
        .abi = (int)node_number(node, "abi"),
        .folder = node_exact(node_get(node, "folder")),
        .network = (enum network_class)node_number(node, "network"),
        .guarded = node_number(node, "guarded"),
        .fence = { (int)node_number(node, "fenceTtl"), node_number(node, "ownListeners") },
        .guard_fault = node_exact(node_get(node, "guardFault")),
    };
    node_ports(node_get(node, "connect"), &out->connect_ports);
    node_ports(node_get(node, "bind"), &out->bind_ports);
    bool whole = out->policy && out->folder && out->containment <= CONTAIN_BY_POLICY &&
                 out->network <= NETWORK_OPEN;
    for (size_t i = 0; i < node_count(grants); i++)
        whole = import_grant(out, grants->items[i]) && whole;
    for (size_t i = 0; i < node_count(hidden); i++)
        whole = import_hidden(out, hidden->items[i]) && whole;
    return whole;
}
