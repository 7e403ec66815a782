#include "init/confine/guarantees.h"

#include "init/confine/hide.h"
#include "init/confine/landlock.h"
#include "init/log/log.h"
#include "init/log/refuse.h"

#define NEEDS_FILES "Landlock (Linux 5.13)"

/* Each as Landlock alone gives it. guarantee_standing() adds the other means. */
static const struct {
    const char *name;
    bool is_declared;
    int abi;
    const char *needs;
    const char *loss;
} guarantees[GUARANTEE_COUNT] = {
    [GUARANTEE_WRITES] = { "writes", true, ABI_FILES, NEEDS_FILES,
                           "files outside the write grants can be written" },
    [GUARANTEE_TRUNCATION] = { "truncation", true, ABI_TRUNCATE, NEEDS_FILES,
                               "files outside the write grants can be emptied" },
    [GUARANTEE_READS] = { "reads", true, ABI_FILES, NEEDS_FILES,
                          "files outside the read grants can be read" },
    [GUARANTEE_HIDING] = { "hiding", true, ABI_FILES, NEEDS_FILES, "hidden paths can be read" },
    [GUARANTEE_PROTECTION] = { "protected-paths", true, ABI_FILES, NEEDS_FILES,
                               "a run that protects paths inside a write grant is refused" },
    [GUARANTEE_PROGRAMS] = { "programs", true, ABI_FILES, NEEDS_FILES,
                             "programs outside sandbox.exec can be started" },
    [GUARANTEE_NO_NETWORK] = { "no-network", true, 0, NULL, "the network can be reached" },
    [GUARANTEE_BROKER_ONLY] = { "broker-only", true, 0, NULL,
                                "other hosts can be reached without the broker" },
    [GUARANTEE_TCP_PORTS] = { "tcp-ports", true, ABI_TCP, "Landlock ABI 4 (Linux 6.7)",
                              "any TCP port can be used" },
    [GUARANTEE_DNS_ONLY] = { "udp-for-dns-only", false, ABI_UDP, "Landlock ABI 10 (Linux 7.2)",
                             "UDP can go to any port" },
    [GUARANTEE_SYSCALLS] = { "system-calls", true, 0, NULL,
                             "namespaces, mounts and ptrace can be used" },
    [GUARANTEE_SIGNALS] = { "signals", false, ABI_SCOPES, "Landlock ABI 6 (Linux 6.12)",
                            "other processes of the same uid can be signalled" },
    [GUARANTEE_ABSTRACT_SOCKETS] = { "abstract-sockets", false, ABI_SCOPES,
                                     "Landlock ABI 6 (Linux 6.12)",
                                     "other processes' abstract Unix sockets can be reached" },
    [GUARANTEE_PATHNAME_SOCKETS] = { "pathname-sockets", false, ABI_PATHNAME_SOCKETS,
                                     "Landlock ABI 9 (Linux 7.1)",
                                     "Unix sockets outside the grants can be reached where their "
                                     "permissions allow" },
    [GUARANTEE_OWN_UID] = { "own-uid", false, INT32_MAX, "agent-init to be started as root",
                            "modes and times can be changed on any file of the same uid" },
};

static bool applies(const struct boundary *boundary, enum guarantee guarantee)
{
    switch (guarantee) {
    case GUARANTEE_READS:
        return boundary_limits_reads(boundary);
    case GUARANTEE_HIDING:
        return boundary->hidden_count > 0;
    case GUARANTEE_PROTECTION:
        return boundary->protection.rule_count > 0;
    case GUARANTEE_PROGRAMS:
        return boundary->policy->sandbox.limits_exec;
    case GUARANTEE_NO_NETWORK:
        return boundary->network == NETWORK_NONE;
    case GUARANTEE_BROKER_ONLY:
        return boundary->network == NETWORK_BROKERED;
    case GUARANTEE_TCP_PORTS:
    case GUARANTEE_DNS_ONLY:
        return boundary->network == NETWORK_PORTS;
    default:
        return true;
    }
}

static const char *other_means(const struct boundary *boundary, enum guarantee guarantee)
{
    switch (guarantee) {
    case GUARANTEE_TRUNCATION:
        return boundary->abi >= ABI_FILES ? "seccomp" : NULL;
    case GUARANTEE_HIDING:
        for (size_t i = 0; i < boundary->hidden_count; i++)
            if (boundary->hidden[i].how == HIDDEN_NOT)
                return NULL;
        return "file permissions";
    case GUARANTEE_SIGNALS:
    case GUARANTEE_OWN_UID:
        return boundary->identity.is_own ? "a uid of its own" : NULL;
    case GUARANTEE_ABSTRACT_SOCKETS:
    case GUARANTEE_PATHNAME_SOCKETS:
        return boundary_denies_unix_sockets(boundary) ? "seccomp" : NULL;
    default:
        return NULL;
    }
}

struct standing guarantee_standing(const struct boundary *boundary, enum guarantee guarantee)
{
    struct standing standing = {
        .name = guarantees[guarantee].name,
        .loss = guarantees[guarantee].loss,
        .is_declared = guarantees[guarantee].is_declared,
        .needs = guarantees[guarantee].needs,
        .applies = applies(boundary, guarantee),
    };

    if (boundary->containment == CONTAIN_NOTHING) {
        standing.needs = "another containment mode";
    } else if (guarantee == GUARANTEE_NO_NETWORK || guarantee == GUARANTEE_BROKER_ONLY) {
        standing.needs = boundary->guard_fault;
        standing.is_fault = true;
        if (!boundary->guard_fault)
            standing.held_by = !boundary->guarded    ? "seccomp"
                               : boundary->fence.ttl ? "the socket guard and the loopback fence"
                                                     : "the socket guard and Landlock";
    } else if (guarantee == GUARANTEE_PROTECTION && boundary_has_file_guard(boundary)) {
        standing.needs = hide_file_guard_fault(boundary->abi);
        standing.is_fault = true;
        standing.held_by = standing.needs ? NULL : "Landlock and the file guard";
    } else if (guarantee == GUARANTEE_PROTECTION &&
               boundary->protection.means == PROTECT_BY_MOUNTS) {
        standing.held_by = "private mounts";
    } else if (boundary->abi >= guarantees[guarantee].abi) {
        standing.held_by = guarantees[guarantee].abi ? "Landlock" : "seccomp";
    } else {
        standing.held_by = other_means(boundary, guarantee);
    }
    return standing;
}

enum guarantee network_guarantee(const struct boundary *boundary)
{
    if (boundary->network == NETWORK_PORTS)
        return GUARANTEE_TCP_PORTS;
    return boundary->network == NETWORK_NONE ? GUARANTEE_NO_NETWORK : GUARANTEE_BROKER_ONLY;
}

bool guarantee_holds(const struct boundary *boundary, enum guarantee guarantee)
{
    return guarantee_standing(boundary, guarantee).held_by;
}

/* `wanted` has a bit for each guarantee. */
static void require(const struct boundary *boundary, bool best_effort, unsigned wanted)
{
    AUTO_STRINGS struct strings lost = { 0 };
    AUTO_TEXT struct text all = { 0 };

    for (enum guarantee guarantee = 0; guarantee < GUARANTEE_COUNT; guarantee++) {
        struct standing standing = guarantee_standing(boundary, guarantee);

        if (!(wanted & 1u << guarantee) || !standing.applies || standing.held_by)
            continue;
        AUTO_FREE char *line = xformat("%s is not held: %s (%s%s)", standing.name, standing.loss,
                                       standing.is_fault ? "" : "needs ", standing.needs);
        if (standing.is_declared && best_effort)
            log_warning(NULL, "%s: %s", boundary->policy->name, line);
        else if (standing.is_declared)
            strings_add(&lost, line);
        else if (boundary->containment == CONTAIN_BY_POLICY)
            log_info("note: %s: %s", boundary->policy->name, line);
    }
    strings_join(&all, &lost, "; ");
    if (lost.count)
        refuse("provide what it needs, or pass --best-effort to run without it",
               "this policy cannot be enforced here, with Landlock ABI %d: %s", boundary->abi,
               all.data);
}

void guarantees_require(const struct boundary *boundary, bool best_effort)
{
    require(boundary, best_effort, ~(1u << GUARANTEE_OWN_UID));
}

void guarantees_require_hiding(const struct boundary *boundary, bool best_effort)
{
    require(boundary, best_effort, 1u << GUARANTEE_HIDING);
}

const char *guarantees_ruleset_status(const struct boundary *boundary)
{
    if (boundary->abi < ABI_FILES)
        return "NotEnforced";
    return boundary->abi < ABI_TCP ? "PartiallyEnforced" : "FullyEnforced";
}
