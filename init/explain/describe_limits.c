#include "init/explain/describe_limits.h"

#include <inttypes.h>

#include "init/explain/sentence.h"

void describe_limits(struct text *out, const struct boundary *boundary)
{
    const struct resources *resources = &boundary->policy->resources;
    const struct limits *limits = &boundary->limits;
    AUTO_FREE char *memory = format_size(resources_memory_bytes(resources));
    AUTO_FREE char *command_memory = format_size(limits->command_memory);

    if (limits->memory == HELD_BY_CGROUP)
        say(out, "Your processes can use %s of memory together; past that the kernel kills one.",
            memory);
    if (limits->memory == HELD_BY_WATCHDOG)
        say(out, "Keep your processes under %s of memory together.", memory);
    if (limits->command_memory)
        say(out, "Keep this command and all that it starts under %s of memory.", command_memory);
    if (limits->memory == HELD_BY_WATCHDOG || limits->command_memory)
        say(out, "Only a watchdog holds that: it kills the largest process soon after the limit is "
                 "passed, and does not count files in memory.");
    if (limits->cpu == HELD_BY_CGROUP)
        say(out, "You get at most the time of %g CPU%s.", resources->cpu,
            resources->cpu > 1 ? "s" : "");
    if (limits->pids != HELD_BY_NOTHING)
        say(out, "At most %" PRId64 " processes and threads can run at once.", limits->pids_max);
    if (limits->pids == HELD_BY_UID_COUNT)
        say(out, "That counts all of uid %u, in other containers on this host too.",
            boundary->identity.uid);
}

void describe_limit_gaps(struct strings *gaps, const struct boundary *boundary)
{
    const struct resources *resources = &boundary->policy->resources;
    const struct limits *limits = &boundary->limits;

    if (resources->cpu > 0 && limits->cpu == HELD_BY_NOTHING)
        strings_add(gaps, "the limit on CPU is left to the container");
    if (resources->memory_mb && limits->memory == HELD_BY_NOTHING)
        strings_add(gaps, "the limit on memory is left to the container");
    if (resources->pids && limits->pids == HELD_BY_NOTHING)
        strings_add(gaps, "the limit on processes is left to the container");
    if (resources->gpu)
        strings_add(gaps, "the limit on GPUs is left to the container");
}

static void write_limit(struct json *json, const char *name, double value, enum holder holder)
{
    static const char *const holders[HOLDER_COUNT] = {
        [HELD_BY_CGROUP] = "cgroup",
        [HELD_BY_WATCHDOG] = "watchdog",
        [HELD_BY_UID_COUNT] = "RLIMIT_NPROC",
    };

    if (value <= 0)
        return;
    json_open_map(json, name);
    json_real(json, "limit", value);
    json_string(json, "by", holders[holder]);
    json_close(json);
}

void describe_limits_as_json(struct json *json, const struct boundary *boundary)
{
    const struct resources *resources = &boundary->policy->resources;
    const struct limits *limits = &boundary->limits;

    json_open_map(json, "resources");
    write_limit(json, "cpu", resources->cpu, limits->cpu);
    write_limit(json, "memory_mb", (double)resources->memory_mb, limits->memory);
    write_limit(json, "gpu", (double)resources->gpu, HELD_BY_NOTHING);
    write_limit(json, "pids", (double)limits->pids_max, limits->pids);
    write_limit(json, "commandMemoryBytes", (double)limits->command_memory, HELD_BY_WATCHDOG);
    json_close(json);
}
