#include <unistd.h>

#include "init/audit/refuse.h"
#include "init/plan/plan.h"
#include "init/system/env.h"
#include "policy/file.h"

#define SERVICES_FILE "/etc/agent-init/services.yml"

static bool is_called_for(const struct plan *plan, const struct daemon *daemon)
{
    if (daemon->unless && strings_has(&plan->env, daemon->unless))
        return false;
    for (size_t i = 0; daemon->when && i < plan->app_count; i++)
        if (policy_declares(plan->apps[i].boundary.policy, daemon->when))
            return true;
    return !daemon->when;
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

    /* Its commands run unconfined, so this is an escape, not a hazard to warn of. */
    const struct app *writer = plan_who_can_replace(plan, path);
    if (writer)
        refuse("move it out of the write grants", "\"%s\" could rewrite the services file %s",
               writer->name, path);
    if (file_read_source(path, &source, &diags))
        daemons_parse(&source, daemons, &diags);
    refuse_on_errors(&diags);
    for (size_t i = 0; i < daemons->count; i++)
        if (is_called_for(plan, &daemons->items[i]))
            daemons->items[kept++] = daemons->items[i];
    daemons->count = kept;
}
