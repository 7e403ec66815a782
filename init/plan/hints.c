#include "init/plan/hints.h"

#include <stdlib.h>

#include "init/confine/mounts.h"
#include "init/os/env.h"
#include "init/os/filter.h"
#include "init/plan/repository.h"
#include "init/plan/tools.h"

static bool lacks_debug(const struct plan *plan, const struct boundary *boundary)
{
    return plan->abi >= ABI_FILES && !policy_find(boundary->policy, MECHANISM_DEBUG);
}

static bool lacks_ipc(const struct plan *plan, const struct boundary *boundary)
{
    (void)plan;
    return !policy_find(boundary->policy, MECHANISM_IPC) && mounts_are_allowed();
}

static bool lacks_agent(const struct plan *plan, const struct boundary *boundary)
{
    const char *agent = env_get(&plan->env, "SSH_AUTH_SOCK");
    struct stat status;

    (void)boundary;
    return !plan->settings->with_agent && agent && stat(agent, &status) == 0 &&
           S_ISSOCK(status.st_mode);
}

static bool lacks_repository(const struct plan *plan, const struct boundary *boundary)
{
    CLEANUP(repository_free)
    struct repository repository = repository_find(boundary->folder, env_get(&plan->env, "HOME"));

    return boundary->containment == CONTAIN_WORKSPACE_WRITE && repository.is_vouched &&
           !boundary_find(boundary, repository.metadata, ACCESS_WRITE);
}

/* clang-format off */
static const struct hint {
    const char *flag, *reason;
    enum need need;        /* of a program that the command names */
    enum refusal refusal;  /* or better, of a call that we saw */
    const char *path;      /* The hint holds while this cannot be written, */
    bool (*lacks)(const struct plan *, const struct boundary *); /* or while this is true. */
} hints[] = {
    { "--allow 'system:debug:*'", "tracing or limiting a process is refused",
      NEEDS_DEBUG, REFUSED_DEBUG, .lacks = lacks_debug },
    { "--allow 'system:ipc:*'", "SysV IPC and message queues are refused",
      NEEDS_IPC, REFUSED_IPC, .lacks = lacks_ipc },
    { "--allow filesystem:write:/dev/shm", "shared memory was refused",
      .refusal = REFUSED_SHARED_MEMORY, .path = "/dev/shm" },
    { "--allow 'terminal:attach:*'", "no terminal can be opened", NEEDS_TERMINALS, .path = "/dev/ptmx" },
    { "--allow filesystem:write:/tmp", "it ignores TMPDIR", NEEDS_TMP, .path = "/tmp" },
    { "--with git", "the repository's metadata is read-only", NEEDS_REPOSITORY, .lacks = lacks_repository },
    { "--with ssh-agent", "the ssh-agent is out of reach", NEEDS_AGENT, .lacks = lacks_agent },
};
/* clang-format on */

static bool was_in_the_way(const struct hint *hint, const struct emulator *emulator,
                           const struct strings *command, int exit_code)
{
    if (hint->refusal && (emulator->traps & FILTER_REFUSALS))
        return emulator->refusals & hint->refusal;
    for (const struct tool_need *row = tool_needs; row->programs; row++)
        if (row->need == hint->need && exit_code >= row->lowest_exit_code &&
            command_names(command, row->programs))
            return true;
    return false;
}

void hints_find(struct strings *flags, struct text *line, const struct runtime *runtime,
                const struct emulator *emulator, int exit_code)
{
    const struct plan *plan = runtime->plan;
    const struct boundary *boundary = &runtime->instances->boundary;

    for (const struct hint *hint = hints; exit_code != 0 && hint < hints + COUNT_OF(hints);
         hint++) {
        if (!was_in_the_way(hint, emulator, &plan->apps->command, exit_code) ||
            (hint->path ? boundary_find(boundary, hint->path, ACCESS_WRITE | ACCESS_PRIVATE) != NULL
                        : !hint->lacks(plan, boundary)))
            continue;
        strings_add(flags, hint->flag);
        text_printf(line, "%s%s without %s", line->length ? "; " : "", hint->reason, hint->flag);
    }
}
