/* A policy as it is applied to one process on this kernel. It is worked out in full before the
 * fork. Enforcement, --exec, --describe and --why all read this one structure. */
#pragma once

#include "init/confine/fence.h"
#include "init/confine/limits.h"
#include "init/confine/private.h"
#include "init/confine/resolve.h"
#include "init/os/identity.h"
#include "policy/net/preamble.h"
#include "policy/policy.h"
#include "policy/protection.h"

/* The numbers of these three enums are part of the format in boundary_json.c. */
enum containment {
    CONTAIN_READ_ONLY,
    CONTAIN_WORKSPACE_WRITE,
    CONTAIN_NOTHING,
    CONTAIN_BY_POLICY, /* a booted app */
    CONTAINMENT_COUNT,
};

extern const char *const containment_names[];

enum access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2, /* includes connecting to the sockets there */
    ACCESS_SOCKET = 4,
    ACCESS_EXECUTE = 8,
    ACCESS_SHARED_MEMORY = 16, /* reading, and writing plain files */
    ACCESS_PRIVATE = 32,       /* reading and writing a place of its own, which is mounted there */
    ACCESS_SHOWN = 64,         /* reading, although a hidden path lies at or above it */
};

struct grant {
    char *path;
    char *real; /* `path` without links */
    enum access access;
    char *reason;    /* why we added it; NULL if the policy lists it */
    bool was_absent; /* after set-up, so no rule could be made for it */
    bool was_socket; /* then */
};

enum hiding {
    HIDDEN_BY_SIBLING_RULES,
    HIDDEN_BY_PERMISSIONS,
    HIDDEN_BY_OPERATOR_MOUNT,
    HIDDEN_BY_PRIVATE_MOUNT,
    HIDDEN_ABSENT,
    HIDDEN_NOT, /* under --best-effort only */
    HIDDEN_BY_FILE_GUARD,
    HIDING_COUNT,
};

static inline bool hiding_holds(enum hiding how)
{
    return how != HIDDEN_ABSENT && how != HIDDEN_NOT;
}

struct hidden {
    char *path; /* without links */
    enum hiding how;
    char *witness;    /* a file there that the confined process proves it cannot read */
    bool is_store;    /* Nobody asked for it: it is one of the usual ones. */
    bool has_aliases; /* Another mount shows it too. */
};

struct boundary {
    struct policy *policy;
    enum containment containment;
    struct identity identity;
    int abi;
    char *folder;

    struct grant *grants;
    size_t grant_count;
    struct strings writable; /* the real paths of the write grants */
    struct hidden *hidden;
    size_t hidden_count;
    struct protection protection;
    struct strings exposed; /* files in the stores that have other names, which are not hidden */
    struct private_places private;
    unsigned traps; /* the filters that the emulator serves, if it can have a listener */

    struct limits limits;

    enum network_class network;
    struct ports connect_ports;
    struct ports bind_ports;
    bool guarded;
    struct fence fence;
    const char *guard_fault; /* NULL, or why the guard is no boundary here */

    bool direct; /* The guard leads connect() and lookups to the broker, and stands in for UDP. */
    const char *direct_fault;     /* NULL, or why it cannot here */
    uint16_t broker_port;         /* 0 if the app has no broker */
    bool broker_is_remote;        /* --serve-egress */
    bool has_upstream;            /* The broker has a proxy of its own. */
    char *dns_socket, *dns_token; /* where it takes lookups, or NULL */
};

/* Starts a boundary from the policy's own lists. */
void boundary_init(struct boundary *boundary, struct policy *policy, enum containment containment,
                   struct identity identity, int abi, const char *folder);

/* Grants and ports can be added to the copy. It shares the rest. */
void boundary_copy(struct boundary *out, const struct boundary *from);

/* A run adds the broker's ports afterwards, and calls fence_claim(). */
void boundary_plan_network(struct boundary *boundary, const struct site *site);

/* With a `reason`, a path that is missing or behind an untrusted link is left out. Without one, the
 * path comes from the policy, and such a link is refused. */
void boundary_grant(struct boundary *boundary, const char *path, enum access access,
                    const char *reason);

/* Any connected TCP socket can be disconnected and aimed elsewhere, so it must not be inherited. */
bool stdio_has_inet_socket(void);

struct trust boundary_trust(const struct boundary *boundary);

/* The closest grant that gives any of `access` to a real path, or NULL. It ignores hiding. */
const struct grant *boundary_find(const struct boundary *boundary, const char *real,
                                  enum access access);
const struct hidden *boundary_find_hidden(const struct boundary *boundary, const char *real);

/* A hidden path at or below `real`, because of which that is granted entry by entry; or NULL. */
const struct hidden *boundary_find_hidden_below(const struct boundary *boundary, const char *real);

bool boundary_limits_reads(const struct boundary *boundary); /* to a list, beyond hiding */
bool boundary_may_read(const struct boundary *boundary, const char *real);

/* With direct ports; or under --best-effort, where there should be a guard and cannot be. */
bool boundary_makes_sockets(const struct boundary *boundary);

bool boundary_has_file_guard(const struct boundary *boundary);

/* A bind port has to answer unconfined clients on loopback, so it cannot be fenced, and its sockets
 * could be aimed at other services there. So Landlock lets such an app connect nowhere, and the
 * guard makes each connection for it. */
bool boundary_guard_connects(const struct boundary *boundary);

/* Whether Unix sockets are refused outright, because this kernel cannot judge them by path. */
bool boundary_denies_unix_sockets(const struct boundary *boundary);
