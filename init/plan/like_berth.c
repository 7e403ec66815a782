#include "init/plan/like_berth.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/os/env.h"
#include "init/os/mirror.h"
#include "init/os/process.h"
#include "init/plan/replaceable.h"
#include "policy/compile.h"
#include "policy/load.h"
#include "policy/policy_json.h"
#include "policy/util/file.h"

#define PNPM_STORE "/node_modules/.pnpm"

static void add_pattern(struct strings *out, const struct host_pattern *pattern)
{
    if (pattern->port == PORT_UNSTATED || pattern->port == PORT_ANY)
        strings_adopt(out, xformat("%s:%s", pattern->glob, pattern->port ? "*" : "80|443"));
    else
        strings_adopt(out, xformat("%s:%d", pattern->glob, pattern->port));
}

void like_berth_announce(const struct plan *plan)
{
    AUTO_TEXT struct text names = { 0 }, hosts = { 0 };
    AUTO_STRINGS struct strings patterns = { 0 };

    if (!plan->site.like_berth)
        return;
    EACH_APP (app, plan) {
        text_printf(&names, "%s ", app->name);
        EACH_CAPABILITY (capability, app->boundary.policy)
            if (capability_right(capability, MECHANISM_HOST))
                add_pattern(&patterns, &capability->right.host);
    }
    strings_join(&hosts, &patterns, ", ");
    if (plan->multi_app)
        log_from("berth:entrypoint", "multi-app mode: %s", names.data);
    if (patterns.count)
        log_from("egress-broker", "allowed host patterns (browser:navigate:*/network:host:*): %s",
                 hosts.data);
}

/* The folder may be the app's to change, so no link that is not root's is followed. */
static int write_policy(const char *path, const struct policy *policy)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_TEXT struct text contents = { 0 };
    AUTO_WALK struct walk folder;
    int r = walk_make(&folder, parent, &(struct trust){ 0 });

    if (r < 0)
        return r;
    AUTO_FREE char *pinned = path_join(fd_name(folder.fd).text, path_leaf(path));
    policy_format(&contents, policy);
    return file_replace(pinned, &contents, 0644, (uid_t)-1, (gid_t)-1);
}

void like_berth_write_policies(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

    EACH_INSTANCE (instance, runtime) {
        const struct app *app = instance->app;

        if (!app->compiled)
            continue;
        const char *given = plan->settings->policy_path ? plan->settings->policy_path
                            : plan->multi_app           ? NULL
                                                        : plan->berth.policy;
        AUTO_FREE char *path = path_join(app->boundary.folder, given ? given : POLICY_FILE);
        AUTO_FREE char *summary = policy_summary(app->compiled);
        int r = write_policy(path, app->compiled);
        if (r < 0) {
            log_warning("make its folder writable, if Berth's tools are to read it",
                        "cannot write %s: %s", path, strerror(-r));
            continue;
        }
        env_set(&instance->env, "BERTH_CAPABILITY_POLICY", "%s", path);
        log_from("berth:capability-policy", "wrote %s: %s", path, summary);
    }
}

/* A link counts only if it leads to a package, and no app could have made it. */
static void grant_linked(const struct plan *plan, struct boundary *boundary, const char *folder,
                         struct strings *seen)
{
    AUTO_STRINGS struct strings names = { 0 };

    mirror_match(&names, folder, "node_modules/*/package.json");
    mirror_match(&names, folder, "node_modules/@*/*/package.json");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *file = path_join(folder, names.items[i]), *link = path_parent(file);
        AUTO_FREE char *real = walk_resolve(link), *holder = path_parent(link);
        char *store = strstr(real, PNPM_STORE "/");

        /* A package there finds its own dependencies beside it. */
        if (store)
            store[strlen(PNPM_STORE)] = '\0';
        if (streq(real, link) || strings_has(seen, real) || plan_who_can_replace(plan, holder))
            continue;
        strings_add(seen, real);
        boundary_grant(boundary, real, ACCESS_READ, "a package that node_modules links to");
        grant_linked(plan, boundary, real, seen);
    }
}

void like_berth_grant_packages(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        AUTO_STRINGS struct strings seen = { 0 };

        if (runtime->plan->site.like_berth)
            grant_linked(runtime->plan, &instance->boundary, instance->boundary.folder, &seen);
    }
}
