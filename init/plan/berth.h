/* Berth's variables. They are read here and nowhere else. */
#pragma once

#include "policy/policy.h"

/* Each is NULL if it is unset or empty, and is borrowed from the environment. */
struct berth {
    const char *apps, *app_entry, *app_runtime, *app_secrets, *secrets_file, *manifest, *policy;
    const char *bus_socket, *semantic_fs_socket, *mesh_socket, *rpc_socket;
    const char *http_rpc_port, *http_rpc_app, *http_rpc_certificate, *http_rpc_key;
    const char *upstream_proxy, *github_host, *github_port, *github_roots, *github_ca_folder;
    const char *workspace_root, *shared_gid;
    const char *daemon_reserve, *default_pids;
    bool requires_cgroups, disables_cgroups;
};

struct berth berth_read(const struct strings *env);
struct site berth_site(const struct strings *env, const char *app_folder); /* refuses a bad port */
bool berth_waives_enforcement(void);
void berth_warn_of_ignored(const struct strings *env);

/* These refuse a bad number. */
uint64_t berth_daemon_reserve_mb(const struct berth *berth);
int64_t berth_default_pids(const struct berth *berth);

/* Tells a daemon who the app is that called for it. */
void berth_name_caller(struct strings *env, const struct strings *caller_env);
