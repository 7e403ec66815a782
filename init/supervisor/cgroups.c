#include "init/supervisor/cgroups.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "init/log/audit.h"
#include "init/log/refuse.h"
#include "init/plan/resources.h"
#include "policy/util/file.h"

#define DAEMONS_WEIGHT  "1000"
#define APP_WEIGHT      "100"
#define CPU_PERIOD      100000
#define CPU_QUOTA_MIN   1000
#define CORES_MAX       1e6                  /* The kernel refuses a much larger quota, */
#define PIDS_MAX        (4 << 20)            /* and a larger count. */
#define APPS_MEMORY_MIN ((uint64_t)32 << 20) /* With no more left, there is no reserve. */

#define REQUIREMENT_FIX                                                                            \
    "give the container a writable cgroup v2 with cpu, memory and pids (docker run "               \
    "--security-opt writable-cgroups=true), or set BERTH_REQUIRE_APP_CGROUPS=0"

static const char *const controllers[] = { "cpu", "memory", "pids" };

static struct json *begin_event(struct event *event, const char *name, const char *app)
{
    return audit_begin_as(event, "berth-entrypoint", name, app);
}

static bool apps_have(const char *controller)
{
    return cgroup_lists(CGROUP_APPS, "cgroup.subtree_control", controller);
}

static int make_group(const char *group)
{
    return mkdir(group, 0755) < 0 && errno != EEXIST ? -errno : 0;
}

/* A group hands its controllers down only once it has no process of its own. */
static int make_layout(void)
{
    static const char *const groups[] = { CGROUP_BERTH, CGROUP_DAEMONS, CGROUP_APPS };
    static const char *const parents[] = { CGROUP_ROOT, CGROUP_BERTH, CGROUP_APPS };
    int r = 0;

    for (size_t i = 0; i < COUNT_OF(groups) && r == 0; i++)
        r = make_group(groups[i]);
    if (r == 0)
        r = cgroup_move_all(CGROUP_ROOT, CGROUP_DAEMONS);

    /* One that is not on offer fails, and what depends on it is reported as skipped. */
    for (size_t i = 0; i < COUNT_OF(parents) && r == 0; i++)
        for (size_t j = 0; j < COUNT_OF(controllers); j++)
            cgroup_write(parents[i], "cgroup.subtree_control", "+%s", controllers[j]);
    return r;
}

static void set(const char *group, const char *file, const char *value)
{
    int r = cgroup_write(group, file, "%s", value);

    if (r < 0)
        refuse("set BERTH_DISABLE_APP_CGROUPS=1 to run without cgroups",
               "cannot write %s to %s/%s: %s", value, group, file, strerror(-r));
}

static uint64_t container_memory(void)
{
    AUTO_FREE char *max = cgroup_read(CGROUP_ROOT, "memory.max");
    uint64_t limit = UINT64_MAX;
    struct sysinfo machine;

    must(sysinfo(&machine), "find the machine's memory");
    if (max)
        parse_number(max, UINT64_MAX, &limit);
    return smaller(limit, (uint64_t)machine.totalram * machine.mem_unit);
}

static void add_reading(struct json *json, const char *key, const char *group, const char *file)
{
    AUTO_FREE char *value = cgroup_read(group, file);

    json_string(json, key, value ? value : "");
}

static void favour_daemons(const struct plan *plan)
{
    uint64_t reserve = berth_daemon_reserve_mb(&plan->berth), total = container_memory();
    AUTO_FREE char *reserve_text = xformat("%" PRIu64, reserve);
    AUTO_FREE char *rest = xformat("%" PRIu64, total - (reserve << 20));
    struct event event;

    if (apps_have("cpu"))
        set(CGROUP_DAEMONS, "cpu.weight", DAEMONS_WEIGHT);
    if (apps_have("memory"))
        set(CGROUP_APPS, "memory.max", total > (reserve << 20) + APPS_MEMORY_MIN ? rest : "max");

    struct json *json = begin_event(&event, "cgroup_delegation", NULL);
    json_string(json, "status", "active");
    add_reading(json, "controllers", CGROUP_APPS, "cgroup.subtree_control");
    add_reading(json, "daemonsCpuWeight", CGROUP_DAEMONS, "cpu.weight");
    json_string(json, "daemonReserveMemoryMb", reserve_text);
    add_reading(json, "appsMemoryMax", CGROUP_APPS, "memory.max");
    audit_end(&event);
}

static uint64_t cpu_quota(double cores)
{
    uint64_t quota = (uint64_t)((cores < CORES_MAX ? cores : CORES_MAX) * CPU_PERIOD + 0.5);

    return quota > CPU_QUOTA_MIN ? quota : CPU_QUOTA_MIN;
}

static noreturn void refuse_limit(const char *app, const char *file)
{
    AUTO_FREE char *reason = xformat("its cgroup has no %s", file);
    struct event event;

    json_string(begin_event(&event, "cgroup_limits_refused", app), "reason", reason);
    audit_end(&event);
    refuse(REQUIREMENT_FIX, "BERTH_REQUIRE_APP_CGROUPS is set, but \"%s\" cannot be limited: %s",
           app, reason);
}

static void limit_app(const struct boundary *boundary, bool is_required)
{
    const struct resources *resources = &boundary->policy->resources;
    const char *group = boundary->limits.cgroup, *name = boundary->policy->name;
    AUTO_FREE char *cpu = xformat("%" PRIu64 " %d", cpu_quota(resources->cpu), CPU_PERIOD);
    AUTO_FREE char *memory = xformat("%" PRIu64, resources_memory_bytes(resources));
    AUTO_FREE char *pids = xformat("%zu", smaller((size_t)boundary->limits.pids_max, PIDS_MAX));
    const struct {
        const char *file, *value;
        bool is_wanted, is_essential;
    } files[] = {
        { "cpu.weight", APP_WEIGHT, true, false },
        { "cpu.max", cpu, resources->cpu > 0, true },
        { "memory.max", memory, resources->memory_mb > 0, true },
        { "memory.swap.max", "0", resources->memory_mb > 0, false },
        { "pids.max", pids, true, true },
    };
    AUTO_STRINGS struct strings applied = { 0 }, skipped = { 0 };
    struct event event;

    refuse_for(name);
    rmdir(group); /* An earlier boot's would have its limits. */
    must_succeed(make_group(group), "make the app's cgroup");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = path_join(group, files[i].file);

        if (!files[i].is_wanted)
            continue;
        bool exists = access(path, F_OK) == 0;
        if (exists)
            set(group, files[i].file, files[i].value);
        else if (is_required && files[i].is_essential)
            refuse_limit(name, files[i].file);
        strings_add(exists ? &applied : &skipped, files[i].file);
    }

    struct json *json = begin_event(&event, "cgroup_limits_applied", name);
    json_string(json, "cgroup", group + strlen(CGROUP_ROOT));
    json_open_map(json, "limits");
    for (size_t i = 0; i < applied.count; i++)
        add_reading(json, applied.items[i], group, applied.items[i]);
    json_close(json);
    json_strings(json, "skipped", &skipped);
    audit_end(&event);
}

static void go_without(const struct plan *plan, const char *reason)
{
    struct event event;
    struct json *json = begin_event(&event, "cgroup_delegation", NULL);

    json_string(json, "status", "inactive");
    json_string(json, "reason", reason);
    audit_end(&event);
    if (!plan->berth.requires_cgroups)
        return;
    json_string(begin_event(&event, "cgroup_delegation_refused", NULL), "reason", reason);
    audit_end(&event);
    refuse(plan->berth.disables_cgroups ? "set one of them to 0" : REQUIREMENT_FIX,
           "BERTH_REQUIRE_APP_CGROUPS is set, but the apps can have no cgroups: %s", reason);
}

void cgroups_make(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    const char *fault = resources_cgroup_fault(plan);
    int r = fault ? 0 : make_layout();
    AUTO_FREE char *failure = xformat("cannot set up " CGROUP_BERTH ": %s", strerror(-r));

    if (fault || r < 0) {
        resources_assign_with(runtime, NULL);
        go_without(plan, fault ? fault : failure);
        return;
    }
    AUTO_FREE char *enabled = cgroup_read(CGROUP_APPS, "cgroup.subtree_control");
    must(enabled ? 0 : -1, "read the apps' cgroup");
    resources_assign_with(runtime, enabled);
    favour_daemons(plan);
    EACH_INSTANCE (instance, runtime)
        limit_app(&instance->boundary, plan->berth.requires_cgroups);
}
