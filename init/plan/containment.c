#include "init/plan/containment.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"
#include "policy/compile.h"
#include "policy/lint.h"
#include "policy/redact.h"
#include "policy/util/file.h"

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
    struct app *app = plan_add_app(
        plan, policy, plan->kind == RUN_LEARN ? CONTAIN_NOTHING : settings->containment,
        identity_current(), folder);
    plan->site.egress_port = plan->site.github_port = 0; /* Many commands can run at once. */
    boundary_plan_network(&app->boundary, &plan->site);
    if (plan->kind == RUN_CONTAINED)
        redact_environment(&app->env, &plan->env, &settings->keep_env);
    else
        strings_add_all(&app->env, &plan->env);
}

void plan_private_folder(struct plan *plan)
{
    const char *base = env_get(&plan->env, "TMPDIR");
    AUTO_FREE char *real_base = walk_resolve(base && base[0] == '/' ? base : "/tmp");
    char name[] = INIT_NAME ".XXXXXXXXXX", *letters = strchr(name, 'X');

    must_succeed(random_letters(letters, strlen(letters)), "get random numbers");
    plan->private_folder = plan->apps->scratch = path_join(real_base, name);
    if (plan->kind == RUN_LEARN) /* The command may be an app, which expects a bus. */
        plan->bus_socket = path_join(plan->private_folder, "bus.sock");
}

void plan_exec(struct plan *plan, struct boundary boundary, struct strings env)
{
    struct app *app = APPEND(plan->apps, plan->app_count);
    const char *terminal = getenv("TERM");

    *app = (struct app){ .boundary = boundary, .name = boundary.policy->name, .env = env };
    env_set(&app->env, "PWD", "%s", boundary.folder);
    if (terminal && isatty(STDIN_FILENO))
        env_set(&app->env, "TERM", "%s", terminal);
    if (!network_is_direct(boundary.network) && !boundary.guard_fault && stdio_has_inet_socket())
        refuse("give it pipes",
               "stdin, stdout or stderr is a network socket, which can be aimed at another host");
}
