/* The boundary and environment of one command, with no manifest, container or root. */
#include <stdlib.h>

#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/plan/plan.h"
#include "policy/compile.h"
#include "policy/lint.h"
#include "policy/secrets.h"

void plan_containment(struct plan *plan)
{
    const struct settings *settings = plan->settings;
    AUTO_FREE char *folder = path_absolute(".");
    AUTO_DIAGS struct diags diags = { 0 };
    struct policy *policy = policy_new("--allow");

    policy->name = xstrdup("command");
    strings_add(&policy->write_paths, "/dev/null");
    policy_allow(policy, &settings->allow, &plan->site, &diags);
    strings_free(&policy->read_paths); /* The machine is readable, so a read grant adds nothing. */
    policy_lint(policy, &plan->site, &diags);
    refuse_on_errors(&diags);

    /* Learning watches the hosts that pass through the broker. Loopback is reached without it. */
    if (plan->kind == RUN_LEARN) {
        AUTO_STRINGS struct strings everything = { 0 };

        strings_split(&everything,
                      "network:host:*:* network:localhost:* "
                      "network:private:0.0.0.0/0 network:private:::/0",
                      " ");
        policy_allow(policy, &everything, &plan->site, &diags);
    }
    plan_add_app(plan, policy, plan->kind == RUN_LEARN ? CONTAIN_NOTHING : settings->containment,
                 identity_current(), folder);
}

static bool holds_secret(const char *entry)
{
    AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
    const char *scheme_end = strstr(entry, "://");

    if (scheme_end) {
        AUTO_FREE char *authority = xstrndup(scheme_end + 3, strcspn(scheme_end + 3, "/"));

        /* A user name alone is often a token, except in ssh://git@host. */
        if (glob_match(glob_match("*=*http*://*", entry) ? "*@*" : "*:*@*", authority))
            return true;
    }
    return name_looks_secret(name);
}

void plan_containment_environment(struct plan *plan)
{
    static const char *const caches[] = { "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR",
                                          "GOCACHE", "CCACHE_DIR" };
    struct app *app = &plan->apps[0];

    for (size_t i = 0; i < plan->env.count; i++) {
        const char *entry = plan->env.items[i];
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

        if (app->boundary.containment == CONTAIN_NOTHING || !holds_secret(entry) ||
            strings_has(&plan->settings->keep_env, name))
            strings_add(&app->env, entry);
    }
    if (!app->scratch)
        return;
    if (plan->bus_socket)
        env_set(&app->env, "BERTH_CONTEXT_BUS_SOCKET", "%s", plan->bus_socket);
    env_set(&app->env, "TMPDIR", "%s", app->scratch);
    env_set(&app->env, "XDG_CACHE_HOME", "%s/.cache", app->scratch);
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        env_set(&app->env, caches[i], "%s/.cache/%s", app->scratch, caches[i]);
}
