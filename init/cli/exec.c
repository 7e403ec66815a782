/* --exec: one command under a booted app's boundary. Init decides and describes; this process
 * confines and supervises, so nothing of the command passes through PID 1. */
#include <stdlib.h>
#include <unistd.h>

#include "init/cli/client.h"
#include "init/cli/modes.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/supervisor/run.h"

static struct plan *plan_from(const struct node *answer, const struct settings *settings)
{
    struct plan *plan = xalloc(sizeof(*plan));
    struct app *app = APPEND(plan->apps, plan->app_count);
    const char *terminal = getenv("TERM");

    plan->kind = RUN_EXEC;
    plan->settings = settings;
    client_read_boundary(&app->boundary, answer);
    app->name = app->boundary.policy->name;
    node_exact_strings(node_get(answer, "env"), &app->env);
    env_set(&app->env, "PWD", "%s", app->boundary.folder);
    if (terminal && isatty(STDIN_FILENO))
        env_set(&app->env, "TERM", "%s", terminal);
    if (!network_is_direct(app->boundary.network) && !app->boundary.guard_fault &&
        stdio_has_inet_socket())
        refuse("give it pipes",
               "stdin, stdout or stderr is a network socket, which can be aimed at another host");
    plan_command(plan, app, true);
    return plan;
}

int mode_exec(const struct invocation *invocation)
{
    struct query query = { .verb = CONTROL_EXEC, .app = invocation->app };
    AUTO_TEXT struct text command = { 0 };
    AUTO_STRINGS struct strings denied = { 0 };

    strings_join(&command, &invocation->settings.command, " ");
    query.command = text_string(&command);
    AUTO_NODE struct node *answer = client_ask(&query);
    int exit_code = run_exec(plan_from(answer, &invocation->settings));

    query = (struct query){ CONTROL_DENIED, invocation->app,
                            (uint64_t)node_number(answer, "deniedSoFar"), NULL };
    AUTO_NODE struct node *refusals =
        invocation->settings.json || invocation->settings.trace ? client_try(&query) : NULL;
    node_exact_strings(refusals, &denied);
    for (size_t i = 0; invocation->settings.trace && i < denied.count; i++)
        log_warning(NULL, "denied: the broker refused %s", denied.items[i]);
    return run_report(exit_code, &denied);
}
