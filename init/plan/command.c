#include "init/plan/command.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "init/confine/programs.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "policy/util/file.h"

#define PYTHON_RUNTIME   "berth_sdk.runtime"
#define NODE_RUNTIME     "node_modules/@berthos/sdk/dist/runtime.js"
#define OLD_NODE_RUNTIME "node_modules/@berth/sdk/dist/runtime.js"

static bool has_file(const struct app *app, const char *name)
{
    AUTO_FREE char *path = path_join(app->boundary.folder, name);

    return access(path, F_OK) == 0;
}

static enum sdk_runtime named_runtime(const struct plan *plan, const struct app *app)
{
    const char *name = plan->multi_app ? NULL : plan->berth.app_runtime;

    if (app->boundary.policy->runtime || !name)
        return app->boundary.policy->runtime;
    if (!streq(name, "python") && !streq(name, "node"))
        refuse("set it to node or python", "BERTH_APP_RUNTIME is \"%s\"", name);
    return streq(name, "python") ? RUNTIME_PYTHON : RUNTIME_NODE;
}

static enum sdk_runtime guess_runtime(const struct plan *plan, const struct app *app)
{
    const char *entry = plan->berth.app_entry;

    if (entry)
        return ends_with(entry, ".py") ? RUNTIME_PYTHON : RUNTIME_NODE;
    if (has_file(app, "dist/index.js"))
        return RUNTIME_NODE;
    return has_file(app, "src/app.py") ? RUNTIME_PYTHON : RUNTIME_UNSTATED;
}

/* Berth's images have this as their CMD, whatever the app's language. */
static bool is_image_default(const struct strings *command)
{
    return command->count == 2 && streq(command->items[0], "node") &&
           (streq(command->items[1], NODE_RUNTIME) || streq(command->items[1], OLD_NODE_RUNTIME));
}

static bool stdin_is_null(void)
{
    struct stat status;

    return fstat(STDIN_FILENO, &status) == 0 && S_ISCHR(status.st_mode) &&
           status.st_rdev == makedev(1, 3);
}

static void choose_runtime(const struct plan *plan, struct app *app)
{
    app->runtime = named_runtime(plan, app);
    if (!app->runtime)
        app->runtime = guess_runtime(plan, app);
    if (!app->runtime && !plan->is_dry)
        refuse(plan->multi_app ? "set runtime: in its berth.yml"
                               : "give a command, or set runtime: in berth.yml",
               "nothing to run: %s has neither src/app.py nor dist/index.js", app->boundary.folder);
    if (app->runtime == RUNTIME_PYTHON) {
        strings_split(&app->command, "python3 -m " PYTHON_RUNTIME, " ");
    } else if (app->runtime == RUNTIME_NODE) {
        strings_add(&app->command, "node");
        strings_add(&app->command, has_file(app, OLD_NODE_RUNTIME) && !has_file(app, NODE_RUNTIME)
                                       ? OLD_NODE_RUNTIME
                                       : NODE_RUNTIME);
    }
}

static void plan_command(const struct plan *plan, struct app *app)
{
    const struct strings *given = &plan->settings->command;

    refuse_for(app->name);
    if (plan->multi_app && app == plan->apps && given->count && !is_image_default(given))
        log_warning("unset BERTH_APPS to run it",
                    "the command %s is ignored: each app of BERTH_APPS runs its own runtime",
                    given->items[0]);
    if (plan->kind == RUN_BOOT &&
        (plan->multi_app || given->count == 0 ||
         (is_image_default(given) && named_runtime(plan, app) == RUNTIME_PYTHON)))
        choose_runtime(plan, app);
    else
        strings_add_all(&app->command, given);
    app->holds_stdin =
        plan->kind == RUN_BOOT &&
        (plan->multi_app || ((given->count == 0 || is_image_default(given)) && stdin_is_null()));
    if (app->command.count)
        app->program =
            program_find(&app->boundary, app->command.items[0], env_get(&app->env, "PATH"));
}

void plan_commands(struct plan *plan)
{
    for (size_t i = 0; i < plan->app_count; i++)
        plan_command(plan, &plan->apps[i]);
}

enum sdk_runtime command_sdk(const struct app *app)
{
    for (size_t i = 1; i < app->command.count; i++) {
        const char *word = app->command.items[i];

        if (streq(word, PYTHON_RUNTIME))
            return RUNTIME_PYTHON;
        if (ends_with(word, NODE_RUNTIME) || ends_with(word, OLD_NODE_RUNTIME))
            return RUNTIME_NODE;
    }
    return RUNTIME_UNSTATED;
}
