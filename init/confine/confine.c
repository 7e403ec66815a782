#include "init/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/confine/emulator.h"
#include "init/confine/guarantees.h"
#include "init/confine/mounts.h"
#include "init/confine/protect.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/filter.h"
#include "init/os/sockets.h"

int seal_descriptors(void)
{
    struct rlimit limit;

    if (syscall(SYS_close_range, STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC) == 0)
        return 0;

    /* Before Linux 5.11, or under an older container runtime's filter. */
    if ((errno != ENOSYS && errno != EINVAL && errno != EPERM) ||
        getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return -errno;
    for (size_t fd = STDERR_FILENO + 1; fd < smaller(limit.rlim_max, (size_t)1 << 20); fd++)
        if (fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0 && errno != EBADF)
            return -errno;
    return 0;
}

static int seal(const struct confinement *confinement)
{
    (void)confinement;
    return seal_descriptors();
}

int confine_with_guard(const struct confinement *confinement)
{
    int r = mounts_apply(confinement->boundary,
                         (struct ruleset[]){ confinement->ruleset, confinement->outer }, 2);

    if (r == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        r = -errno;
    return r < 0 ? r : landlock_enforce(&confinement->outer);
}

static int cover_hidden(const struct confinement *confinement)
{
    return mounts_apply(confinement->boundary, &confinement->ruleset, 1);
}

static int drop_privileges(const struct confinement *confinement)
{
    return identity_assume(&confinement->boundary->identity);
}

/* The old working folder may also lie beneath a new mount. */
static int enter_folder(const struct confinement *confinement)
{
    const struct boundary *boundary = confinement->boundary;
    bool needed = confinement->starts_elsewhere || mounts_are_needed(boundary);

    return needed && chdir(boundary->folder) < 0 ? -errno : 0;
}

static int limit_processes(const struct confinement *confinement)
{
    const struct limits *limits = &confinement->boundary->limits;
    struct rlimit limit;

    if (limits->pids != HELD_BY_UID_COUNT)
        return 0;
    if (getrlimit(RLIMIT_NPROC, &limit) < 0)
        return -errno;
    limit.rlim_cur = limit.rlim_max = smaller((rlim_t)limits->pids_max, limit.rlim_max);
    return setrlimit(RLIMIT_NPROC, &limit) < 0 ? -errno : 0;
}

static int await_file_guard(const struct confinement *confinement)
{
    return message_receive(confinement->file_guard, &(char){ 0 }, 1, NULL) == 1 ? 0 : -ESRCH;
}

static int await_rules(const struct confinement *confinement)
{
    return read(confinement->rules_done, &(char){ 0 }, 1) == 1 ? 0 : -EPIPE;
}

static int enforce_landlock(const struct confinement *confinement)
{
    return landlock_enforce(&confinement->ruleset);
}

static unsigned traps_of(const struct boundary *boundary)
{
    return (boundary->guarded ? FILTER_BIT(TRAP_SOCKET) : 0) |
           (boundary->direct ? FILTER_BIT(TRAP_DIRECT) : 0);
}

bool confine_traps_reach_init(const struct boundary *boundary)
{
    return traps_of(boundary) || boundary->traps;
}

static unsigned file_traps_of(const struct boundary *boundary)
{
    if (!boundary_has_file_guard(boundary))
        return 0;
    return FILTER_BIT(TRAP_WRITES) |
           (protection_hides(&boundary->protection) ? FILTER_BIT(TRAP_READS) : 0);
}

static unsigned refusals_of(const struct boundary *boundary)
{
    const bool wanted[FILTER_COUNT] = {
        [FILTER_OFFLINE] = !boundary->guarded && !boundary_makes_sockets(boundary),
        [FILTER_GUARDED] = boundary->guarded,
        [FILTER_DIRECT] = boundary_makes_sockets(boundary),
        [FILTER_TRUNCATE] = boundary->abi >= ABI_FILES && boundary->abi < ABI_TRUNCATE,
        [FILTER_LISTENER] = boundary->traps & FILTER_REFUSALS,
        [FILTER_FORK] = boundary->policy->sandbox.forbids_subprocess,
        [FILTER_OPENAT2] = boundary_has_file_guard(boundary),
        [FILTER_MEMFD] = boundary->policy->sandbox.limits_exec,
    };
    unsigned set = emulator_refusing_filters(boundary);

    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        set |= wanted[filter] ? 1u << filter : 0;
    return boundary->containment == CONTAIN_NOTHING ? 0 : set;
}

static int load_filters(const struct confinement *confinement)
{
    const struct boundary *boundary = confinement->boundary;
    unsigned refusals = refusals_of(boundary),
             needed = traps_of(boundary) | file_traps_of(boundary),
             traps = needed | boundary->traps;

    if (boundary->containment == CONTAIN_NOTHING && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    AUTO_CLOSE int listener = traps ? filter_load_set(refusals, traps) : -1;
    if (listener < 0 && !needed)
        return filter_load_set(refusals, 0);
    if (listener == -EBUSY) {
        emulator_ask_to_yield();
        listener = filter_load_set(refusals, traps);
    }
    int r = listener < 0 ? listener : 0;
    if (r == 0 && boundary_has_file_guard(boundary))
        r = message_send(confinement->file_guard, "", 1, listener);
    if (r == 0 && confine_traps_reach_init(boundary))
        r = message_send(confinement->parent, "", 1, listener);
    return r;
}

/* Bind mounts, and file sharing that fakes ownership, can defeat a plan that looked sound. */
static int prove_hidden(const struct confinement *confinement)
{
    for (size_t i = 0; i < confinement->boundary->hidden_count; i++) {
        const struct hidden *hidden = &confinement->boundary->hidden[i];

        if (!hidden->witness || !hiding_holds(hidden->how))
            continue;
        AUTO_CLOSE int fd = open(hidden->witness, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0) {
            AUTO_FREE char *fix =
                xformat("mount nothing over it (-v /dev/null:%s:ro), or move it out of every grant",
                        hidden->witness);

            log_error(fix, "%s can still be read", hidden->witness);
            return -EPERM;
        }
        if (errno != EACCES && errno != ENOENT)
            return -errno;
    }
    return 0;
}

static int prove_protected(const struct confinement *confinement)
{
    return protect_prove(&confinement->boundary->protection);
}

static void explain_folder(const struct boundary *boundary, int error)
{
    refuse(xformat("let uid %u into it", boundary->identity.uid), "cannot enter %s: %s",
           boundary->folder, strerror(error));
}

static void explain_guard(const struct boundary *boundary, int error)
{
    if (boundary_has_file_guard(boundary) && (error == EBUSY || error == EPERM))
        refuse("protect the paths in the outer sandbox and none here, or run this outside it",
               "cannot install the file guard: this process is nested inside another guard, and "
               "the kernel allows only one");
    if (traps_of(boundary) && (error == EBUSY || error == EPERM))
        refuse(GUARD_NESTING_FIX, "cannot install the socket guard: this process is nested inside "
                                  "another guard, and the kernel allows only one");
}

enum way {
    RULES_READY = 1,
    RULES_COMING = 2, /* from the parent, in about the time that the kernel takes over a filter */
    FILE_GUARD = 4,   /* Its traps would take the calls that test Landlock. */
    LEARNING = 8,     /* only the socket guard, to see the hosts of clients that use no proxy */
    CONFINED = RULES_READY | RULES_COMING | FILE_GUARD,
};

static const struct {
    unsigned ways;
    const char *what;
    int (*apply)(const struct confinement *);
    void (*explain)(const struct boundary *, int error); /* Refuses, if it knows the cause. */
} steps[] = {
    { CONFINED, "close inherited descriptors", seal, NULL },
    /* Needs privileges. A file guard has done it already. */
    { CONFINED & ~FILE_GUARD, "mount over the hidden paths", cover_hidden, NULL },
    /* Sets no_new_privs, which the rest need. */
    { CONFINED, "give up privileges", drop_privileges, NULL },
    /* Not as root: the app may have swapped it. */
    { CONFINED, "enter the app's folder", enter_folder, explain_folder },
    { CONFINED, "limit the number of processes", limit_processes, NULL },
    { RULES_COMING, "load the seccomp filters", load_filters, explain_guard },
    { RULES_COMING, "wait for the Landlock rules", await_rules, NULL },
    /* It adds the last rules. */
    { FILE_GUARD, "start the file guard", await_file_guard, NULL },
    { CONFINED, "enforce the Landlock rules", enforce_landlock, NULL },
    { CONFINED, "keep the hidden paths unreadable", prove_hidden, NULL },
    { CONFINED, "keep the protected paths unwritable", prove_protected, NULL },
    { RULES_READY | FILE_GUARD | LEARNING, "load the seccomp filters", load_filters,
      explain_guard },
};

static unsigned way_of(const struct confinement *confinement)
{
    const struct boundary *boundary = confinement->boundary;

    if (boundary->containment == CONTAIN_NOTHING)
        return boundary->direct ? LEARNING : 0;
    if (boundary_has_file_guard(boundary))
        return FILE_GUARD;
    return confinement->awaits_rules ? RULES_COMING : RULES_READY;
}

int confine(const struct confinement *confinement, size_t *failed_step)
{
    unsigned way = way_of(confinement);

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int r = steps[i].ways & way ? steps[i].apply(confinement) : 0;

        if (r < 0) {
            *failed_step = i;
            return r;
        }
    }
    return 0;
}

void confine_refuse(const struct boundary *boundary, size_t step, int error)
{
    if (steps[step].explain)
        steps[step].explain(boundary, error);
    refuse("run agent-init --doctor", "cannot %s: %s", steps[step].what, strerror(error));
}

static void announce_filter(const char *name, const char *app, bool applied, const char *detail)
{
    struct event event;
    struct json *json = audit_begin(&event, name, app);

    json_bool(json, "applied", applied);
    json_string(json, "detail", detail);
    audit_end(&event);
}

void confine_announce(const struct boundary *boundary)
{
    const struct policy *policy = boundary->policy;
    const char *status = guarantees_ruleset_status(boundary);
    bool direct = network_is_direct(boundary->network), own = boundary->identity.is_own;
    struct event event;

    log_from(INIT_NAME, "landlock restrict_self() status: ruleset=%s no_new_privs=true", status);
    struct json *json = audit_begin(&event, "capability_policy_applied", policy->name);
    json_strings(json, "writePaths", &policy->write_paths);
    json_strings(json, "readPaths", &policy->read_paths);
    json_ports(json, "networkPorts", &policy->connect_ports);
    json_bool(json, "networkUnrestricted", policy->unrestricted);
    json_ports(json, "bindPorts", &policy->bind_ports);
    json_strings(json, "meshPeers", &policy->mesh_peers);
    json_string(json, "ruleset", status);
    json_number(json, "landlockAbi", boundary->abi);
    json_string(json, "networkClass", network_class_names[boundary->network]);
    audit_end(&event);

    json_bool(audit_begin(&event, "capabilities_dropped", policy->name), "dropped", true);
    audit_end(&event);
    announce_filter("namespace_seccomp_filter", policy->name, true, "new_namespaces_denied");
    announce_filter("network_seccomp_filter", policy->name, !direct,
                    direct ? "network_access_declared" : "udp_and_raw_sockets_denied");

    json = audit_begin(&event, "app_uid_applied", policy->name);
    json_number(json, "uid", boundary->identity.uid);
    json_number(json, "gid", boundary->identity.gid);
    json_bool(json, "dropped", own);
    json_string(json, "detail", own ? "irreversible" : "kept_the_starting_uid");
    audit_end(&event);
    log_from(INIT_NAME, "%s \"%s\" (%s)",
             boundary->abi ? "restricted" : "NOT RESTRICTED by Landlock:", policy->name, status);
}
