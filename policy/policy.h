/* What one app may do: the single model that enforcement, checking and explaining all read. */
#pragma once

#include "policy/capability.h"
#include "policy/paths.h"
#include "policy/resources.h"
#include "policy/sandbox.h"

#define APPS_MAX            64
#define APP_NAME_MAX        200
#define APP_NAME_CHARACTERS LOWERCASE DIGITS "-"
#define EGRESS_PORT         8090
#define GITHUB_PORT         8092
#define MESH_PORT           4875
#define GITHUB_HOST         "api.github.com"

enum sdk_runtime {
    RUNTIME_UNSTATED,
    RUNTIME_NODE,
    RUNTIME_PYTHON,
};

enum network_class {
    NETWORK_NONE,
    NETWORK_BROKERED,
    NETWORK_PORTS,
    NETWORK_OPEN,
    NETWORK_CLASS_COUNT,
};

extern const char *const network_class_names[];

/* Whether the app makes its own sockets, and so can go around the broker. */
static inline bool network_is_direct(enum network_class network)
{
    return network == NETWORK_PORTS || network == NETWORK_OPEN;
}

/* What compiling depends on besides the manifest. */
struct site {
    const char *app_folder; /* NULL keeps it out of the read baseline. */
    uint16_t egress_port;
    uint16_t github_port;
    uint16_t mesh_port;
    bool like_berth; /* Reads are always confined, and a write grant gives read. */
};

struct policy {
    char *source; /* the file that the line numbers refer to */
    bool from_manifest;
    char *name;
    struct capability *capabilities;
    size_t capability_count;
    struct sandbox sandbox;
    bool asks; /* --ask: a host that is not granted is a question for the operator */

    /* The keys of capability-policy.json. */
    struct strings write_paths;
    struct strings read_paths; /* Empty leaves reads open. */
    struct ports connect_ports;
    bool unrestricted;
    struct strings mesh_peers;
    struct ports bind_ports;
    struct resources resources;
    struct strings unknown_keys; /* neither ours nor Berth's */

    /* What only a manifest says. */
    enum sdk_runtime runtime;
    bool governs;
    bool exempt;
};

#define AUTO_POLICY CLEANUP(policy_release)
#define EACH_CAPABILITY(name, policy)                                                              \
    for (const struct capability *(name) = (policy)->capabilities;                                 \
         (name) < (policy)->capabilities + (policy)->capability_count; (name)++)

struct policy *policy_new(const char *source);
void policy_free(struct policy *policy);
void policy_release(struct policy **policy);

/* The first capability that grants something by this mechanism, or NULL. */
const struct capability *policy_find(const struct policy *policy, enum mechanism mechanism);
const struct capability *policy_find_match(const struct policy *policy, const char *request);

bool policy_has(const struct policy *policy, const char *text); /* spelled just so */

/* Whether the whole text of some capability matches a glob, such as "browser:*". */
bool policy_declares(const struct policy *policy, const char *glob);

/* Any github: capability, even one that grants nothing, puts the API behind the route table. */
bool policy_guards_github(const struct policy *policy);
bool policy_needs_broker(const struct policy *policy);
enum network_class policy_network_class(const struct policy *policy, const struct site *site);

/* Reports an app name that is malformed or is one of ours. */
bool policy_check_name(const struct node *name, struct diags *diags);
