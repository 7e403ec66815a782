#include "init/plan/environment.h"

#include <ctype.h>
#include <pwd.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/os/env.h"
#include "init/plan/tools.h"
#include "policy/util/file.h"

/* Programs differ in which case they read. NULL unsets. */
static void set_both_cases(struct strings *env, const char *upper, const char *value)
{
    AUTO_FREE char *lower = xstrdup(upper);

    for (char *c = lower; *c; c++)
        *c = (char)tolower(*c);
    env_unset(env, upper);
    env_unset(env, lower);
    if (value) {
        env_set(env, upper, "%s", value);
        env_set(env, lower, "%s", value);
    }
}

static void set_proxy(const struct runtime *runtime, struct instance *instance)
{
    const struct plan *plan = runtime->plan;
    const struct policy *policy = instance->boundary.policy;
    bool brokered = policy_needs_broker(policy),
         direct = network_is_direct(instance->boundary.network);
    AUTO_FREE char *url = xformat("http://127.0.0.1:%u", runtime->egress_port);
    bool has_loopback =
        direct || instance->boundary.bind_ports.count || policy_find(policy, MECHANISM_LOOPBACK);
    struct strings *env = &instance->env;

    env_unset(env, "BERTH_EGRESS_UPSTREAM_PROXY");
    env_unset(env, "BERTH_EGRESS_PROXY_URL");
    env_unset(env, "BERTH_GITHUB_API_PROXY");
    if (plan_needs_broker(plan))
        env_set(env, "BERTH_EGRESS_PROXY_URL", "%s", url);
    if (policy_guards_github(policy))
        env_set(env, "BERTH_GITHUB_API_PROXY", "http://127.0.0.1:%u", runtime->github_port);

    /* An inherited proxy stays only for an app that can reach it, and not if the broker uses it. */
    if (direct && !brokered && !plan->egress.upstream)
        return;
    set_both_cases(env, "HTTP_PROXY", brokered ? url : NULL);
    set_both_cases(env, "HTTPS_PROXY", brokered ? url : NULL);
    set_both_cases(env, "ALL_PROXY", brokered ? url : NULL);
    set_both_cases(env, "FTP_PROXY", NULL);
    set_both_cases(env, "NO_PROXY",
                   !brokered      ? NULL
                   : has_loopback ? "localhost,127.0.0.1,::1,0.0.0.0"
                                  : "");
    if (brokered)
        env_set(env, "NODE_USE_ENV_PROXY", "1");
}

static void set_identity(struct strings *env, const struct identity *identity)
{
    AUTO_TEXT struct text groups = { 0 };

    for (size_t i = 0; i < identity->group_count; i++)
        text_printf(&groups, "%s%u", i ? "," : "", identity->groups[i]);
    env_set(env, "BERTH_APP_UID", "%u", identity->uid);
    env_set(env, "BERTH_APP_GID", "%u", identity->gid);
    env_set(env, "BERTH_APP_SUPPLEMENTARY_GIDS", "%s", text_string(&groups));
}

static void set_governance(const struct plan *plan, const struct app *app, struct strings *env)
{
    const struct app *governor = plan_governor(plan);

    env_unset(env, "BERTH_GOVERNANCE_APP");
    env_unset(env, "BERTH_GOVERNANCE_EXEMPT");
    if (!governor || governor == app)
        return;
    env_set(env, "BERTH_GOVERNANCE_APP", "%s", governor->name);
    if (app->boundary.policy->exempt)
        env_set(env, "BERTH_GOVERNANCE_EXEMPT", "1");
}

/* Where Berth's images keep the SDK. A sibling could write to the one under /workspace. */
static void prefix_python_path(const struct plan *plan, struct strings *env)
{
    const char *sdk = "/opt/berth/sdk-python", *inherited = env_get(env, "PYTHONPATH");

    if (access(sdk, F_OK) < 0 && !plan->multi_app)
        sdk = "/workspace/packages/sdk-python";
    if (access(sdk, F_OK) == 0)
        env_set(env, "PYTHONPATH", "%s%s%s", sdk, inherited ? ":" : "", inherited ? inherited : "");
}

static bool is_working_shell(const char *path)
{
    return path && access(path, X_OK) == 0 && !streq(path_leaf(path), "nologin") &&
           !streq(path_leaf(path), "false");
}

/* What we inherit describes root, except a shell that the image has chosen. */
static void set_account(struct strings *env, uid_t uid)
{
    const struct passwd *user = getpwuid(uid);

    if (!is_working_shell(env_get(env, "SHELL")))
        env_set(env, "SHELL", "%s",
                user && is_working_shell(user->pw_shell) ? user->pw_shell : "/bin/sh");
    if (user) {
        env_set(env, "USER", "%s", user->pw_name);
        env_set(env, "LOGNAME", "%s", user->pw_name);
    } else if (uid != geteuid() || strings_has(env, "USER=root")) {
        env_unset(env, "USER");
        env_unset(env, "LOGNAME");
    }
}

static void set_temporary(const struct plan *plan, struct strings *env, const char *folder)
{
    for (const char *const *each = tool_temporary_assignments; *each; each++)
        tool_assign(env, *each, folder, NULL, &plan->settings->keep_env);
}

static void set_for_app(const struct plan *plan, struct instance *instance)
{
    const struct app *app = instance->app;
    struct strings *env = &instance->env;

    env_set(env, "BERTH_BOOT_ID", "%s", audit_boot_id());
    set_identity(env, &app->boundary.identity);
    env_set(env, "HOME", "%s", app->scratch);
    set_account(env, app->boundary.identity.uid);
    set_temporary(plan, env, app->scratch);
    env_set(env, "XDG_CONFIG_HOME", "%s/.config", app->scratch);
    env_set(env, "XDG_CACHE_HOME", "%s/.cache", app->scratch);
    if (app->manifest_path)
        env_set(env, "BERTH_MANIFEST_PATH", "%s", app->manifest_path);
    if (app->policy_path)
        env_set(env, "BERTH_CAPABILITY_POLICY", "%s", app->policy_path);
    if (instance->rpc_socket)
        env_set(env, "BERTH_RPC_SOCKET", "%s", instance->rpc_socket);
    if (app->runtime == RUNTIME_PYTHON)
        prefix_python_path(plan, env);
    if (plan->multi_app) {
        env_set(env, "BERTH_APP_NAME", "%s", app->name);
        env_set(env, "PWD", "%s", app->boundary.folder);
        set_governance(plan, app, env);
    }
}

void environment_for_apps(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime)
        set_for_app(runtime->plan, instance);
}

void environment_for_command(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    struct strings *env = &runtime->instances->env;

    if (plan->bus_socket)
        env_set(env, "BERTH_CONTEXT_BUS_SOCKET", "%s", plan->bus_socket);
    set_temporary(plan, env, plan->private_folder);
}

void environment_for_proxy(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime)
        set_proxy(runtime, instance);
}

static void put_given(struct strings *env, const struct settings *settings)
{
    for (size_t i = 0; i < settings->set_env.count; i++)
        env_put(env, settings->set_env.items[i]);
}

void environment_plan_given(struct plan *plan)
{
    for (size_t i = 0; i < plan->app_count; i++)
        put_given(&plan->apps[i].env, plan->settings);
}

void environment_restore_given(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime)
        put_given(&instance->env, runtime->plan->settings);
}
