#include "init/plan/plan.h"

#include <errno.h>
#include <unistd.h>

#include "init/confine/landlock.h"
#include "init/log/refuse.h"

#define SHARED_GID 9999

void plan_begin(struct plan *plan)
{
    uint64_t gid = SHARED_GID;

    plan->abi = landlock_abi();
    plan->privileged = (plan->kind & RUNS_FROM_FILES) && identity_can_switch();
    plan->berth = berth_read(&plan->env);
    plan->site = berth_site(&plan->env, NULL);

    const char *shared = plan->berth.shared_gid;
    if (shared && (!parse_number(shared, FIRST_APP_UID - 1, &gid) || gid == 0))
        refuse("set it to a number from 1 to 9999", "BERTH_SHARED_GID is \"%s\"", shared);
    plan->shared_gid = (gid_t)gid;
}

struct app *plan_add_app(struct plan *plan, struct policy *policy, enum containment containment,
                         struct identity identity, const char *folder)
{
    struct app *app = APPEND(plan->apps, plan->app_count);

    refuse_for(policy->name);
    app->name = policy->name;
    policy->asks = plan->settings->ask;
    boundary_init(&app->boundary, policy, containment, identity, plan->abi, folder);
    return app;
}

const struct app *plan_find_app(const struct plan *plan, const char *name)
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

bool plan_guards_github(const struct plan *plan)
{
    EACH_APP (app, plan)
        if (policy_guards_github(app->boundary.policy))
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
    const char *root = plan->berth.workspace_root;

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

void plan_default_files(const struct settings *settings, const struct berth *berth,
                        char **policy_path, char **manifest_path)
{
    *policy_path = choose_file(settings->policy_path, berth->policy, POLICY_FILE);
    *manifest_path = choose_file(settings->manifest_path, berth->manifest, MANIFEST_FILE);
}
