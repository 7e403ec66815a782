#include "init/plan/berth.h"

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"

#define DAEMON_RESERVE_MB 256
#define DEFAULT_APP_PIDS  1024

static bool is_on(const struct strings *env, const char *name)
{
    const char *value = env_get(env, name);

    return value && (streq(value, "1") || streq(value, "true"));
}

struct berth berth_read(const struct strings *env)
{
    return (struct berth){
        .apps = env_get(env, "BERTH_APPS"),
        .app_entry = env_get(env, "BERTH_APP_ENTRY"),
        .app_runtime = env_get(env, "BERTH_APP_RUNTIME"),
        .app_secrets = env_get(env, "BERTH_APP_SECRETS_DIR"),
        .secrets_file = env_get(env, "BERTH_SECRETS_FILE"),
        .manifest = env_get(env, "BERTH_MANIFEST_PATH"),
        .policy = env_get(env, "BERTH_CAPABILITY_POLICY"),
        .bus_socket = env_get(env, "BERTH_CONTEXT_BUS_SOCKET"),
        .semantic_fs_socket = env_get(env, "BERTH_SEMANTIC_FS_SOCKET"),
        .mesh_socket = env_get(env, "BERTH_MESH_SOCKET"),
        .rpc_socket = env_get(env, "BERTH_RPC_SOCKET"),
        .http_rpc_port = env_get(env, "BERTH_HTTP_RPC_PORT"),
        .http_rpc_app = env_get(env, "BERTH_HTTP_RPC_APP"),
        .http_rpc_certificate = env_get(env, "BERTH_HTTP_RPC_TLS_CERT"),
        .http_rpc_key = env_get(env, "BERTH_HTTP_RPC_TLS_KEY"),
        .upstream_proxy = env_get(env, "BERTH_EGRESS_UPSTREAM_PROXY"),
        .github_host = env_get(env, "BERTH_GITHUB_API_UPSTREAM_HOST"),
        .github_port = env_get(env, "BERTH_GITHUB_API_UPSTREAM_PORT"),
        .github_roots = env_get(env, "BERTH_GITHUB_API_UPSTREAM_CA_PATH"),
        .github_ca_folder = env_get(env, "BERTH_GITHUB_API_BROKER_CERT_DIR"),
        .workspace_root = env_get(env, "BERTH_WORKSPACE_ROOT"),
        .shared_gid = env_get(env, "BERTH_SHARED_GID"),
        .daemon_reserve = env_get(env, "BERTH_DAEMON_MEMORY_RESERVE_MB"),
        .default_pids = env_get(env, "BERTH_DEFAULT_APP_PIDS"),
        .requires_cgroups = is_on(env, "BERTH_REQUIRE_APP_CGROUPS"),
        .disables_cgroups = is_on(env, "BERTH_DISABLE_APP_CGROUPS"),
    };
}

static uint16_t port_from_env(const struct strings *env, const char *name, uint16_t usual)
{
    const char *value = env_get(env, name);

    if (value && !parse_port(value, &usual))
        refuse("set it to a port from 1 to 65535, or unset it", "%s is \"%s\"", name, value);
    return usual;
}

struct site berth_site(const struct strings *env, const char *app_folder)
{
    return (struct site){
        .app_folder = app_folder,
        .egress_port = port_from_env(env, "BERTH_EGRESS_BROKER_PORT", EGRESS_PORT),
        .github_port = port_from_env(env, "BERTH_GITHUB_API_BROKER_PORT", GITHUB_PORT),
        .mesh_port = port_from_env(env, "BERTH_MESH_COORDINATOR_PORT", MESH_PORT),
    };
}

bool berth_waives_enforcement(void)
{
    return env_switch_is("BERTH_REQUIRE_ENFORCEMENT", false);
}

void berth_warn_of_ignored(const struct strings *env)
{
    static const char *const ignored[][2] = {
        { "BERTH_GRANTS_SERVER_URL", "pass --allow, or use ask rules" },
        { "BERTH_DISABLE_DAEMON_CONFINEMENT",
          "unset it: the bus and the broker are always confined" },
        { "BERTH_DEV_SOURCE_MOUNT", "put the SDK's folder in PYTHONPATH" },
    };

    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        const char *value = env_get(env, ignored[i][0]);

        if (value && !streq(value, "0"))
            log_warning(ignored[i][1], "%s is set, but has no effect", ignored[i][0]);
    }
}

uint64_t berth_daemon_reserve_mb(const struct berth *berth)
{
    uint64_t size = DAEMON_RESERVE_MB;

    if (berth->daemon_reserve && !parse_number(berth->daemon_reserve, INT32_MAX, &size))
        refuse("set it to a number of MiB, or unset it", "BERTH_DAEMON_MEMORY_RESERVE_MB is \"%s\"",
               berth->daemon_reserve);
    return size;
}

int64_t berth_default_pids(const struct berth *berth)
{
    uint64_t count = DEFAULT_APP_PIDS;

    if (berth->default_pids && (!parse_number(berth->default_pids, INT32_MAX, &count) || !count))
        refuse("set it to a number above 0, or unset it", "BERTH_DEFAULT_APP_PIDS is \"%s\"",
               berth->default_pids);
    return (int64_t)count;
}

void berth_name_caller(struct strings *env, const struct strings *caller_env)
{
    static const char *const names[] = { "BERTH_CAPABILITY_POLICY", "BERTH_APP_UID",
                                         "BERTH_APP_GID" };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (env_get(caller_env, names[i]))
            env_set(env, names[i], "%s", env_get(caller_env, names[i]));
}
