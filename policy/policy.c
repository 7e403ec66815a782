#include "policy/policy.h"

#include <stdlib.h>

#include "policy/util/schema.h"

const char *const network_class_names[] = { "none", "brokered", "ports", "open", NULL };

struct policy *policy_new(const char *source)
{
    struct policy *policy = xalloc(sizeof(*policy));

    policy->source = xstrdup(source ? source : "");
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->capability_count; i++)
        capability_free(&policy->capabilities[i]);
    free(policy->capabilities);
    sandbox_free(&policy->sandbox);
    strings_free(&policy->write_paths);
    strings_free(&policy->read_paths);
    strings_free(&policy->mesh_peers);
    ports_free(&policy->connect_ports);
    ports_free(&policy->bind_ports);
    free(policy->source);
    free(policy->name);
    free(policy);
}

void policy_release(struct policy **policy)
{
    policy_free(*policy);
    *policy = NULL;
}

struct capability *policy_declare(struct policy *policy, const struct node *place,
                                  struct diags *diags)
{
    struct capability parsed;

    if (!expect_type(place, NODE_STRING, diags))
        return NULL;
    if (!capability_parse(&parsed, place->text)) {
        node_error(diags, place, "\"%s\" is not namespace:action:scope", place->text);
        diag_fix(diags, "write three parts on one line, the first two in lower case, like "
                        "filesystem:write:/workspace");
        return NULL;
    }
    parsed.line = place->line;
    parsed.index = place->index;
    struct capability *capability = APPEND(policy->capabilities, policy->capability_count);
    *capability = parsed;
    return capability;
}

const struct capability *policy_find(const struct policy *policy, enum grant_kind kind)
{
    for (size_t i = 0; i < policy->capability_count; i++)
        if (policy->capabilities[i].kind == kind && !policy->capabilities[i].void_scope)
            return &policy->capabilities[i];
    return NULL;
}

const struct capability *policy_find_match(const struct policy *policy, const char *request)
{
    for (size_t i = 0; i < policy->capability_count; i++)
        if (capability_matches(&policy->capabilities[i], request))
            return &policy->capabilities[i];
    return NULL;
}

bool policy_declares(const struct policy *policy, const char *glob)
{
    for (size_t i = 0; i < policy->capability_count; i++)
        if (glob_match(glob, policy->capabilities[i].text))
            return true;
    return false;
}

bool policy_guards_github(const struct policy *policy)
{
    for (size_t i = 0; i < policy->capability_count; i++)
        if (policy->capabilities[i].kind == GRANT_GITHUB)
            return true;
    return false;
}

bool policy_needs_broker(const struct policy *policy)
{
    return policy_find(policy, GRANT_HOST) || policy_guards_github(policy);
}

enum network_class policy_network_class(const struct policy *policy, const struct site *site)
{
    if (policy->unrestricted)
        return NETWORK_OPEN;
    for (size_t i = 0; i < policy->connect_ports.count; i++) {
        uint16_t port = policy->connect_ports.items[i];

        if (port != site->egress_port && port != site->github_port && port != EGRESS_PORT &&
            port != GITHUB_PORT)
            return NETWORK_PORTS;
    }
    if (policy->connect_ports.count || policy_needs_broker(policy) ||
        policy_find(policy, GRANT_LOCALHOST))
        return NETWORK_BROKERED;
    return NETWORK_NONE;
}

bool policy_check_name(const struct node *name, struct diags *diags)
{
    /* These are folders in /run/berth, or follow "berth-" in the services' user names. */
    static const char *const reserved[] = { "github-api-broker", "context-bus", "egress-broker",
                                            "port-relay",        "agent-init",  NULL };

    if (!expect_type(name, NODE_STRING, diags))
        return false;
    if (!made_of(name->text, LOWERCASE DIGITS "-")) {
        node_error(diags, name, "\"%s\" is not a valid name", name->text);
        diag_fix(diags, "use lower-case letters, digits and dashes, like my-app");
    } else if (strlen(name->text) > APP_NAME_MAX) {
        node_error(diags, name, "is longer than the limit of %d characters", APP_NAME_MAX);
        diag_fix(diags, "shorten it; it becomes part of file names");
    } else if (word_index(name->text, reserved) >= 0) {
        node_error(diags, name, "\"%s\" is reserved for one of agent-init's own paths", name->text);
        diag_fix(diags, "choose another name");
    } else {
        return true;
    }
    return false;
}
