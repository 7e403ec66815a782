#include "init/plan/daemons.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/confine/programs.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/plan/replaceable.h"
#include "policy/util/file.h"

#define SERVICES_FILE "/etc/agent-init/services.yml"

const struct app *plan_daemon_caller(const struct plan *plan, const struct daemon *daemon)
{
    EACH_APP (app, plan)
        if (daemon->when && policy_declares(app->boundary.policy, daemon->when))
            return app;
    return NULL;
}

static bool is_called_for(const struct plan *plan, const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->unless.count; i++)
        if (strings_has(&plan->env, daemon->unless.items[i]))
            return false;
    return !daemon->when || plan_daemon_caller(plan, daemon);
}

/* Daemons run unconfined, so this is an escape, not a hazard to warn of. */
static void refuse_if_replaceable(const struct plan *plan, const char *what, const char *path)
{
    const struct app *writer = plan_who_can_replace(plan, path);

    if (writer)
        refuse("move it out of the write grants", "\"%s\" could rewrite %s %s", writer->name, what,
               path);
}

/* Once and for all: at a restart, PATH could lead to a program that an app has made since. */
static void resolve_program(const struct plan *plan, struct daemon *daemon)
{
    struct boundary as_init = { .folder = "/", .identity = identity_current() };
    char **name = &daemon->command.items[0];
    char *program = program_find(&as_init, *name, env_get(&plan->env, "PATH"));

    free(as_init.identity.groups);
    if (!program || access(program, X_OK) < 0)
        refuse("install it, or take the entry out of the services file",
               "the service %s cannot run %s: %s", daemon->name, *name,
               program ? "it is not executable" : "not found");
    refuse_if_replaceable(plan, "a service's program", program);
    free(*name);
    *name = program;
}

void plan_daemons(struct plan *plan)
{
    const char *path = plan->settings->services_path;
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_TEXT struct text source = { 0 };
    struct daemons *daemons = &plan->daemons;
    size_t kept = 0;

    if (!path && access(SERVICES_FILE, F_OK) < 0)
        return;
    path = path ? path : SERVICES_FILE;
    refuse_if_replaceable(plan, "the services file", path);
    if (file_read_source(path, &source, &diags))
        daemons_parse(&source, daemons, &diags);
    refuse_on_errors(&diags);
    for (size_t i = 0; i < daemons->count; i++)
        if (is_called_for(plan, &daemons->items[i]))
            daemons->items[kept++] = daemons->items[i];
    daemons->count = kept;
    for (size_t i = 0; i < kept; i++)
        resolve_program(plan, &daemons->items[i]);
}
