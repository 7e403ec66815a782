#include "init/plan/plan.h"

#include <errno.h>
#include <unistd.h>

#include "init/confine/landlock.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "policy/util/file.h"

#define SHARED_GID 9999

static uint16_t port_from_env(const struct strings *env, const char *name, uint16_t usual)
{
    const char *value = env_get(env, name);

    if (value && !parse_port(value, &usual))
        refuse("set it to a port from 1 to 65535, or unset it", "%s is \"%s\"", name, value);
    return usual;
}

struct site site_from_env(const struct strings *env, const char *app_folder)
{
    return (struct site){
        .app_folder = app_folder,
        .egress_port = port_from_env(env, "BERTH_EGRESS_BROKER_PORT", EGRESS_PORT),
        .github_port = port_from_env(env, "BERTH_GITHUB_API_BROKER_PORT", GITHUB_PORT),
        .mesh_port = port_from_env(env, "BERTH_MESH_COORDINATOR_PORT", MESH_PORT),
    };
}

struct plan *plan_new(enum run_kind kind, const struct settings *settings)
{
    struct plan *plan = xalloc(sizeof(*plan));
    uint64_t gid = SHARED_GID;

    plan->kind = kind;
    plan->settings = settings;
    plan->abi = landlock_abi();
    plan->privileged = kind <= RUN_SERVE_EGRESS && identity_can_switch();
    env_inherit(&plan->env);
    if (kind <= RUN_SERVE_EGRESS)
        plan_shared_secrets(plan);
    plan->site = site_from_env(&plan->env, NULL);

    const char *shared = env_get(&plan->env, "BERTH_SHARED_GID");
    if (shared && (!parse_number(shared, FIRST_APP_UID - 1, &gid) || gid == 0))
        refuse("set it to a number from 1 to 9999", "BERTH_SHARED_GID is \"%s\"", shared);
    plan->shared_gid = (gid_t)gid;
    return plan;
}

struct app *plan_add_app(struct plan *plan, struct policy *policy, enum containment containment,
                         struct identity identity, const char *folder)
{
    struct app *app = APPEND(plan->apps, plan->app_count);

    refuse_for(policy->name);
    app->name = policy->name;
    boundary_init(&app->boundary, policy, containment, identity, plan->abi, folder);
    return app;
}

struct app *plan_find_app(const struct plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->app_count; i++)
        if (streq(plan->apps[i].name, name))
            return &plan->apps[i];
    return NULL;
}

bool plan_needs_broker(const struct plan *plan)
{
    for (size_t i = 0; i < plan->app_count; i++)
        if (policy_needs_broker(plan->apps[i].boundary.policy))
            return true;
    return false;
}

const struct app *plan_governor(const struct plan *plan)
{
    for (size_t i = 0; plan->multi_app && i < plan->app_count; i++)
        if (plan->apps[i].boundary.policy->governs)
            return &plan->apps[i];
    return NULL;
}

bool plan_may_call(const struct plan *plan, const struct app *caller, const struct app *target)
{
    const struct policy *policy = caller->boundary.policy;

    if (!plan->multi_app || caller == target)
        return false;
    for (size_t i = 0; i < policy->capability_count; i++)
        if (policy->capabilities[i].right.mechanism == MECHANISM_APP_SOCKET &&
            streq(policy->capabilities[i].scope, target->name))
            return true;
    return target->boundary.policy->governs && !policy->exempt;
}

const char *plan_shared_workspace(const struct plan *plan)
{
    const char *root = env_get(&plan->env, "BERTH_WORKSPACE_ROOT");

    return root && plan->privileged && root[0] == '/' && ends_with(root, "/.berth/dev-workspace")
               ? root
               : NULL;
}

/* A file that was named with a flag must exist, and one that cannot be examined is not absent. */
static char *choose_file(const char *flag, const char *variable, const char *usual)
{
    const char *path = flag ? flag : variable ? variable : usual;
    struct stat status;

    return flag || lstat(path, &status) == 0 || errno != ENOENT ? xstrdup(path) : NULL;
}

void plan_default_files(const struct settings *settings, const struct strings *env,
                        char **policy_path, char **manifest_path)
{
    *policy_path = choose_file(settings->policy_path, env_get(env, "BERTH_CAPABILITY_POLICY"),
                               ".berth/capability-policy.json");
    *manifest_path =
        choose_file(settings->manifest_path, env_get(env, "BERTH_MANIFEST_PATH"), "berth.yml");
}
