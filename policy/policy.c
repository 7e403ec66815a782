#include "policy/policy.h"

#include <stdlib.h>

#include "policy/util/schema.h"

const char *const network_class_names[] = { [NETWORK_NONE] = "none",
                                            [NETWORK_BROKERED] = "brokered",
                                            [NETWORK_PORTS] = "ports",
                                            [NETWORK_OPEN] = "open" };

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
    strings_free(&policy->unknown_keys);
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

const struct capability *policy_find(const struct policy *policy, enum mechanism mechanism)
{
    for (size_t i = 0; i < policy->capability_count; i++)
        if (capability_right(&policy->capabilities[i], mechanism))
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

bool policy_has(const struct policy *policy, const char *text)
{
    EACH_CAPABILITY (capability, policy)
        if (streq(capability->text, text))
            return true;
    return false;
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
        if (policy->capabilities[i].right.mechanism == MECHANISM_GITHUB)
            return true;
    return false;
}

bool policy_needs_broker(const struct policy *policy)
{
    return policy->asks || policy_guards_github(policy) || policy_find(policy, MECHANISM_HOST);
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
        policy_find(policy, MECHANISM_LOOPBACK))
        return NETWORK_BROKERED;
    return NETWORK_NONE;
}

static void warn_of_long_name(const struct node *name, struct diags *diags)
{
    size_t longest = SOCKET_PATH_MAX - strlen(RUN_FOLDER "//" RPC_SOCKET);

    if (strlen(name->text) <= longest)
        return;
    node_warning(diags, name, "is too long for the path of the app's socket, which it cannot bind");
    diag_fix(diags, "shorten it to %zu characters", longest);
}

bool policy_check_name(const struct node *name, struct diags *diags)
{
    static const char *const reserved[] = { GITHUB_BROKER_NAME, BUS_NAME,  BROKER_NAME,
                                            RELAY_NAME,         INIT_NAME, NULL };

    if (!expect_type(name, NODE_STRING, diags))
        return false;
    if (!made_of(name->text, APP_NAME_CHARACTERS)) {
        node_error(diags, name, "\"%s\" is not a valid name", name->text);
        diag_fix(diags, "use lower-case letters, digits and dashes, like my-app");
    } else if (strlen(name->text) > APP_NAME_MAX) {
        node_error(diags, name, "is longer than the limit of %d characters", APP_NAME_MAX);
        diag_fix(diags, "shorten it; it becomes part of file names");
    } else if (word_index(name->text, reserved) >= 0) {
        node_error(diags, name, "\"%s\" is reserved for one of agent-init's own paths", name->text);
        diag_fix(diags, "choose another name");
    } else {
        warn_of_long_name(name, diags);
        return true;
    }
    return false;
}
