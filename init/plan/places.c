#include "init/plan/places.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/confine/emulator.h"
#include "init/confine/mounts.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/filter.h"
#include "init/plan/caches.h"
#include "init/plan/tools.h"
#include "policy/util/file.h"

/* In a user namespace, other users' files seem to be nobody's, and ssh will not read such settings.
 * Nor can a file be given to another group, as those of a shared project must be. */
static bool may_mount(const struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    struct stat folder;
    bool needs_real_ids = plan->settings->with_agent ||
                          command_needs(&plan->apps->command, NEEDS_AGENT) ||
                          (stat(".", &folder) == 0 && folder.st_gid != getegid() &&
                           identity_is_member(&plan->apps->boundary.identity, folder.st_gid));

    return plan->kind == RUN_CONTAINED && plan->abi >= ABI_FILES &&
           (geteuid() == 0 || !needs_real_ids);
}

/* A mount there must not cover what the command was given, except `but`, or open what was not. */
static bool is_unused(const struct instance *instance, const char *place, const char *but)
{
    const struct boundary *boundary = &instance->boundary;
    AUTO_FREE char *real = walk_resolve(place);

    if (!streq(real, place) || access(place, F_OK) < 0 || path_within(boundary->folder, place) ||
        boundary_find(boundary, place, ACCESS_WRITE))
        return false;
    for (size_t i = 0; i < boundary->grant_count; i++)
        if (path_within(boundary->grants[i].real, place) &&
            !(but && streq(boundary->grants[i].real, but)))
            return false;
    return !instance->app->program || !path_within(instance->app->program, place);
}

static bool mentions(const struct strings *command, const char *text)
{
    for (size_t i = 0; i < command->count; i++)
        if (strstr(command->items[i], text))
            return true;
    return false;
}

/* Not if another mount shows it too: a rule on a folder above would hold under that name. */
static void stop_hiding(struct boundary *boundary, const char *covered)
{
    size_t kept = 0;

    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (boundary->hidden[i].how != HIDDEN_BY_SIBLING_RULES || boundary->hidden[i].has_aliases ||
            !streq(boundary->hidden[i].path, covered))
            boundary->hidden[kept++] = boundary->hidden[i];
    boundary->hidden_count = kept;
}

void places_look_ahead(const struct runtime *runtime)
{
    if (may_mount(runtime))
        mounts_start_probe();
}

void places_for_command(struct runtime *runtime)
{
    struct instance *instance = runtime->instances;
    struct boundary *boundary = &instance->boundary;
    struct private_places *private = &boundary->private;
    const struct strings *command = &instance->app->command;
    char *scratch = instance->app->scratch;
    bool wants_memory = is_unused(instance, "/dev/shm", NULL);
    bool wants_terminals = wants_memory || command_needs(command, NEEDS_TERMINALS);
    bool wants_tmp = scratch && command_needs(command, NEEDS_TMP) && !mentions(command, "/tmp/");

    /* mounts_are_allowed() reaps the probe's child, so it is called even if no mount is wanted. */
    if (!may_mount(runtime) || !mounts_are_allowed())
        return;
    private->shared_memory = wants_memory;
    if (private->shared_memory)
        boundary_grant(boundary, "/dev/shm", ACCESS_PRIVATE, "a private one");

    /* A terminal that the command was given would lose its name. */
    private->terminals = wants_terminals && is_unused(instance, "/dev/pts", NULL) &&
                         access("/dev/ptmx", F_OK) == 0 && !isatty(STDIN_FILENO) &&
                         !isatty(STDOUT_FILENO) && !isatty(STDERR_FILENO);
    if (private->terminals) {
        boundary_grant(boundary, "/dev/ptmx", ACCESS_PRIVATE, "terminals of its own");
        stop_hiding(boundary, "/dev/pts"); /* That would take a rule for each entry of /dev. */
    }
    if (wants_tmp && is_unused(instance, "/tmp", scratch)) {
        private->tmp_keeps = scratch;
        boundary_grant(boundary, "/tmp", ACCESS_PRIVATE, "a private one");
    }
}

/* The third column is the mode. */
static bool any_object_is_open_to_all(const char *list)
{
    AUTO_TEXT struct text contents = { 0 };
    AUTO_STRINGS struct strings lines = { 0 };
    bool found = false;

    file_read(list, 64 * FILE_SIZE_MAX, &contents);
    strings_split(&lines, text_string(&contents), "\n");
    for (size_t i = 1; i < lines.count; i++) {
        AUTO_STRINGS struct strings columns = { 0 };

        strings_split(&columns, lines.items[i], " ");
        found |= columns.count > 2 && (strtol(columns.items[2], NULL, 8) & (S_IROTH | S_IWOTH));
    }
    return found;
}

static void keep_ipc_apart(const struct plan *plan, struct boundary *boundary)
{
    if (!boundary->identity.is_own) {
        if (!mounts_are_allowed())
            refuse("boot as root, which gives the app a uid of its own, or allow user namespaces",
                   "system:ipc:* cannot be held here: without an IPC namespace, it would reach "
                   "the objects of other programs of uid %u",
                   boundary->identity.uid);
        boundary->private.ipc = true;
    } else if (plan->kind == RUN_BOOT) {
        if (any_object_is_open_to_all("/proc/sysvipc/shm") ||
            any_object_is_open_to_all("/proc/sysvipc/sem") ||
            any_object_is_open_to_all("/proc/sysvipc/msg"))
            refuse("find it with ipcs and remove it with ipcrm, or drop docker run --ipc",
                   "system:ipc:* cannot be held here: another program's object is open to all");
        boundary_grant(boundary, "/dev/mqueue", ACCESS_SHARED_MEMORY, "message queues");
    }
}

void places_for_calls(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        struct boundary *boundary = &instance->boundary;

        refuse_for(instance->app->name);
        if (policy_find(boundary->policy, MECHANISM_DEBUG) && boundary->abi < ABI_FILES)
            refuse("remove it, or use Linux 5.13 or later with Landlock",
                   "system:debug:* cannot be held here: without Landlock, it would reach every "
                   "process of uid %u",
                   boundary->identity.uid);
        if (policy_find(boundary->policy, MECHANISM_IPC))
            keep_ipc_apart(runtime->plan, boundary);
        boundary->traps = emulator_traps(boundary);

        /* That trap takes every mkstemp() too, which a signal can then interrupt. */
        if (!command_needs(&instance->app->command, NEEDS_SHARED_MEMORY))
            boundary->traps &= ~FILTER_BIT(TRAP_SHM);
    }
}

void places_for_tools(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    struct instance *instance = runtime->instances;
    struct caches caches = caches_plan(&instance->env, &(struct cache_request){
                                                           .boundary = &instance->boundary,
                                                           .command = &plan->apps->command,
                                                           .named = &plan->settings->keep_env,
                                                           .scratch = plan->private_folder,
                                                           .kept = plan->kept_cache,
                                                           .may_mount = may_mount(runtime),
                                                       });

    instance->boundary.private.covers = caches.covers;
    instance->boundary.private.cover_count = caches.cover_count;
    if (private_places_any(&instance->boundary.private) && geteuid() != 0)
        tool_assign(&instance->env, tool_namespace_assignment, NULL, NULL,
                    &plan->settings->keep_env);
    for (size_t i = 0; i < caches.entry_count; i++) {
        struct mirror_entry *entry = &caches.entries[i];
        int r = mirror_make(entry);

        /* Without the others, a tool only fetches again what it could have found. */
        if (entry->kind == MIRROR_TEXT)
            must_succeed(r, "write the copy of a store's settings");
        free(entry->path);
        free(entry->original);
    }
    free(caches.entries);
    runtime->record = caches.record;
    if (caches.record.path)
        mirror_substitute(&caches.record);
}

void places_restore(const struct runtime *runtime)
{
    const struct substitution *record = &runtime->record;

    if (record->path)
        mirror_substitute(&(struct substitution){ record->path, record->new, record->old });
}
