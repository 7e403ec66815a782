/* What one app may do: the single model that enforcement, checking and explaining all read. */
#pragma once

#include "policy/capability.h"
#include "policy/sandbox.h"

#define APP_NAME_MAX  200
#define EGRESS_PORT   8090
#define GITHUB_PORT   8092
#define MESH_PORT     4875
#define TERMINAL_PORT 7681
#define GITHUB_HOST   "api.github.com"
#define GITHUB_CA_DIR "/run/berth/github-api-broker"

enum runtime {
    RUNTIME_UNSTATED,
    RUNTIME_NODE,
    RUNTIME_PYTHON,
};

enum network_class {
    NETWORK_NONE,
    NETWORK_BROKERED,
    NETWORK_PORTS,
    NETWORK_OPEN,
};

extern const char *const network_class_names[];

/* What compiling depends on besides the manifest. */
struct site {
    const char *app_folder; /* NULL keeps it out of the read baseline. */
    uint16_t egress_port;
    uint16_t github_port;
    uint16_t mesh_port;
};

struct policy {
    char *source; /* the file that the line numbers refer to */
    bool from_manifest;
    char *name;
    struct capability *capabilities;
    size_t capability_count;
    struct sandbox sandbox;

    /* The keys of capability-policy.json. */
    struct strings write_paths;
    struct strings read_paths; /* Empty leaves reads open. */
    struct ports connect_ports;
    bool unrestricted;
    struct strings mesh_peers;
    struct ports bind_ports;

    /* What only a manifest says. */
    enum runtime runtime;
    bool governs;
    bool exempt;
    struct resources {
        double cpu;
        int64_t memory_mb, gpu, pids; /* 0 when not declared */
    } resources;
};

#define AUTO_POLICY CLEANUP(policy_release)

struct policy *policy_new(const char *source);
void policy_free(struct policy *policy);
void policy_release(struct policy **policy);

/* Records the string at `place`, or reports that it is none. The result goes stale at the next. */
struct capability *policy_declare(struct policy *policy, const struct node *place,
                                  struct diags *diags);

/* Derives the path and port lists from the name and the capabilities. */
void policy_compile(struct policy *policy, const struct site *site);

/* Adds the operator's --allow grants, whose paths may lie anywhere, to a compiled policy. */
void policy_allow(struct policy *policy, const struct strings *grants, const struct site *site,
                  struct diags *diags);

/* The first usable capability of a kind, or NULL. */
const struct capability *policy_find(const struct policy *policy, enum grant_kind kind);
const struct capability *policy_find_match(const struct policy *policy, const char *request);

/* Whether the whole text of some capability matches a glob, such as "browser:*". */
bool policy_declares(const struct policy *policy, const char *glob);

/* Any github: capability, even one that grants nothing, puts the API behind the route table. */
bool policy_guards_github(const struct policy *policy);
bool policy_needs_broker(const struct policy *policy);
enum network_class policy_network_class(const struct policy *policy, const struct site *site);

/* Reports an app name that is malformed or is one of ours. */
bool policy_check_name(const struct node *name, struct diags *diags);

/* Reports what is legal line by line but wrong or misleading as a whole. */
void policy_lint(const struct policy *policy, const struct site *site, struct diags *diags);
