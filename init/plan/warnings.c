#include "init/plan/warnings.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/os/env.h"
#include "init/plan/replaceable.h"
#include "policy/util/file.h"

static void warn_if_replaceable(const struct plan *plan, const char *path)
{
    const struct app *writer = path ? plan_who_can_replace(plan, path) : NULL;

    if (writer)
        log_warning("keep it outside the write grants, or mount it read-only",
                    "\"%s\" could replace %s, and so change what the next boot allows",
                    writer->name, path);
}

/* Python SDKs serve peers and ask the governor from 0.3.0, which is when this module appeared. */
static bool python_sdk_is_governed(const struct app *app, const struct strings *env)
{
    const char *python_path = env_get(env, "PYTHONPATH");
    AUTO_FREE char *bin = path_parent(app->program ? app->program : "/"),
                   *prefix = path_parent(bin);
    AUTO_STRINGS struct strings places = { 0 };
    bool governed = false, found = false;

    strings_split(&places, python_path ? python_path : "", ":");
    strings_adopt(&places, xformat("%s/lib/python3*/*-packages", prefix));
    strings_adopt(&places, xformat("%s/local/lib/python3*/*-packages", prefix));
    for (size_t i = 0; i < places.count && !found; i++) {
        AUTO_FREE char *pattern = xformat("%s/berth_sdk/*.py", places.items[i]);
        glob_t matches;

        found = glob(pattern, 0, NULL, &matches) == 0;
        for (size_t j = 0; found && j < matches.gl_pathc; j++)
            governed |= ends_with(matches.gl_pathv[j], "/governance_gate.py");
        if (found)
            globfree(&matches);
    }
    return governed;
}

static void warn_of_peers(const struct plan *plan, const struct app *app, const struct strings *env)
{
    const struct policy *policy = app->boundary.policy;
    const struct app *governor = plan_governor(plan);
    bool is_called = false;

    for (size_t i = 0; i < policy->capability_count; i++)
        if (policy->capabilities[i].right.mechanism == MECHANISM_APP_SOCKET &&
            !plan_find_app(plan, policy->capabilities[i].scope))
            log_warning("add that app to BERTH_APPS",
                        "%s declares %s, but no app named %s is in this container", app->name,
                        policy->capabilities[i].text, policy->capabilities[i].scope);
    for (size_t i = 0; i < plan->app_count; i++)
        is_called |= plan_may_call(plan, &plan->apps[i], app);

    bool is_governed = governor && governor != app && !policy->exempt;
    if (app->runtime != RUNTIME_PYTHON || !(is_governed || is_called) ||
        python_sdk_is_governed(app, env))
        return;
    if (is_governed)
        log_warning("install berthos-sdk 0.3.0 or later",
                    "%s is not governed: its Python runtime "
                    "does not consult the governor \"%s\"",
                    app->name, governor->name);
    if (is_called)
        log_warning("install berthos-sdk 0.3.0 or later",
                    "other apps cannot call %s: its Python runtime serves no peers sockets",
                    app->name);
}

void warnings_print(const struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

    EACH_INSTANCE (instance, runtime) {
        const struct app *app = instance->app;
        const struct strings *unknown = &app->boundary.policy->unknown_keys;

        for (size_t i = 0; i < unknown->count; i++)
            log_warning("remove it; restrictions go under \"sandbox\"",
                        "%s: unknown key \"%s\", which has no effect", app->policy_path,
                        unknown->items[i]);
        warn_if_replaceable(plan, app->manifest_path);
        warn_if_replaceable(plan, app->policy_path);
        warn_of_peers(plan, app, &instance->env);
    }
    berth_warn_of_ignored(&plan->env);
    warn_if_replaceable(plan, plan->berth.secrets_file);
    warn_if_replaceable(plan, plan->berth.app_secrets);
}

void warnings_print_for_command(const struct runtime *runtime)
{
    const char *path = runtime->plan->apps->manifest_path;
    AUTO_FREE char *real = path ? walk_resolve(path) : NULL;

    if (path && plan_who_can_replace(runtime->plan, path) &&
        !protection_place(&runtime->instances->boundary.protection, real).write.rule)
        log_warning("keep it outside the write grants, or pass --protect tools",
                    "the command could replace %s, and so change what the next run allows", path);
}

void warnings_print_for_roots(const struct plan *plan)
{
    const char *paths[] = { plan->egress.roots_path, plan->egress.github_roots_path };

    if (!plan->ca_certificate || plan->remote_broker)
        return;
    if (!plan->egress.roots_path)
        log_warning("install ca-certificates, or set SSL_CERT_FILE",
                    "there are no root certificates, so no inspected host can be verified");
    for (size_t i = 0; i < COUNT_OF(paths) && plan->kind != RUN_SERVE_EGRESS; i++) {
        const struct app *writer = paths[i] ? plan_who_can_replace(plan, paths[i]) : NULL;

        if (writer)
            log_warning("keep it outside the write grants, or mount it read-only",
                        "\"%s\" could replace %s, and so choose which servers the broker trusts "
                        "with its keys",
                        writer->name, paths[i]);
    }
}
