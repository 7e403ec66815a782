#include "init/plan/resources.h"

#include <inttypes.h>
#include <stdlib.h>

#include "init/confine/landlock.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/census.h"
#include "policy/util/file.h"

/* With our uid, only Landlock keeps an app from the files of its group. */
static bool could_change_cgroups(const struct boundary *boundary)
{
    if (boundary->identity.is_own)
        return false;
    for (size_t i = 0; i < boundary->writable.count; i++)
        if (path_within(boundary->writable.items[i], CGROUP_ROOT) ||
            path_within(CGROUP_ROOT, boundary->writable.items[i]))
            return true;
    return boundary->abi < ABI_FILES;
}

const char *resources_cgroup_fault(const struct plan *plan)
{
    if (plan->berth.disables_cgroups)
        return "BERTH_DISABLE_APP_CGROUPS is set";
    const char *fault = cgroup_fault(CGROUP_DAEMONS);
    EACH_APP (app, plan)
        if (!fault && could_change_cgroups(&app->boundary))
            fault = "an app could write to " CGROUP_ROOT;
    return fault;
}

static bool offers(const char *controllers, const char *name)
{
    AUTO_STRINGS struct strings words = { 0 };

    strings_split(&words, controllers ? controllers : "", " ");
    return strings_has(&words, name);
}

static void assign(struct boundary *boundary, const struct plan *plan, const char *controllers)
{
    const struct resources *resources = &boundary->policy->resources;
    struct limits *limits = &boundary->limits;

    free(limits->cgroup);
    *limits = (struct limits){
        .cgroup = controllers ? path_join(CGROUP_APPS, boundary->policy->name) : NULL,
        .pids_max = resources->pids,
        .is_ranked = !plan->berth.disables_cgroups,
    };
    if (resources->cpu > 0 && offers(controllers, "cpu"))
        limits->cpu = HELD_BY_CGROUP;

    if (resources->memory_mb && offers(controllers, "memory"))
        limits->memory = HELD_BY_CGROUP;
    else if (resources->memory_mb && !plan->berth.disables_cgroups && census_is_possible())
        limits->memory = HELD_BY_WATCHDOG;

    if (offers(controllers, "pids"))
        limits->pids = HELD_BY_CGROUP;
    else if (resources->pids && boundary->identity.uid != 0)
        limits->pids = HELD_BY_UID_COUNT;
    if (limits->pids == HELD_BY_CGROUP && !resources->pids)
        limits->pids_max = berth_default_pids(&plan->berth);
}

void resources_assign_with(struct runtime *runtime, const char *controllers)
{
    EACH_INSTANCE (instance, runtime)
        assign(&instance->boundary, runtime->plan, controllers);
}

void resources_assign(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    bool has_cgroups = plan->kind == RUN_BOOT && !resources_cgroup_fault(plan);
    AUTO_FREE char *offered = has_cgroups ? cgroup_read(CGROUP_ROOT, "cgroup.controllers") : NULL;

    if (plan->kind != RUN_EXEC) /* which has the app's */
        resources_assign_with(runtime, offered);
    if (plan->settings->memory && !census_is_possible())
        refuse("mount /proc, or leave out --memory",
               "cannot enforce --memory: /proc does not list this process's children");
    runtime->instances->boundary.limits.command_memory = plan->settings->memory;
}

static void warn_of_unheld(const struct boundary *boundary)
{
    const struct resources *resources = &boundary->policy->resources;
    const struct limits *limits = &boundary->limits;
    AUTO_TEXT struct text keys = { 0 }, flags = { 0 };

    if (resources->cpu > 0 && limits->cpu == HELD_BY_NOTHING) {
        text_puts(&keys, " resources.cpu");
        text_printf(&flags, " --cpus %g", resources->cpu);
    }
    if (resources->memory_mb && limits->memory == HELD_BY_NOTHING) {
        text_puts(&keys, " resources.memory_mb");
        text_printf(&flags, " --memory %" PRId64 "m", resources->memory_mb);
    }
    if (resources->gpu) {
        text_puts(&keys, " resources.gpu");
        text_printf(&flags, " --gpus %" PRId64, resources->gpu);
    }
    if (resources->pids && limits->pids == HELD_BY_NOTHING) {
        text_puts(&keys, " resources.pids");
        text_printf(&flags, " --pids-limit %" PRId64, resources->pids);
    }
    if (keys.length) {
        AUTO_FREE char *fix = xformat("limit the whole container: docker run%s", flags.data);

        log_warning(fix, "%s: not enforced by agent-init:%s", boundary->policy->name, keys.data);
    }
}

void resources_warn(const struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        const struct boundary *boundary = &instance->boundary;

        warn_of_unheld(boundary);
        if (boundary->limits.memory == HELD_BY_WATCHDOG)
            log_info("%s: resources.memory_mb is held only by a watchdog, not by a cgroup",
                     boundary->policy->name);
        if (boundary->limits.pids == HELD_BY_UID_COUNT)
            log_warning("give the container a writable cgroup, or a uid of its own with --user",
                        "%s: resources.pids counts every process of uid %u, in other containers "
                        "on this host too",
                        boundary->policy->name, boundary->identity.uid);
    }
}
