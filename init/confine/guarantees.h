/* What we promise, and whether each promise holds for one boundary on this kernel. */
#pragma once

#include "init/confine/boundary.h"

enum guarantee {
    GUARANTEE_WRITES,
    GUARANTEE_TRUNCATION,
    GUARANTEE_READS,
    GUARANTEE_HIDING,
    GUARANTEE_PROTECTION,
    GUARANTEE_PROGRAMS,
    GUARANTEE_NO_NETWORK,
    GUARANTEE_BROKER_ONLY,
    GUARANTEE_TCP_PORTS,
    GUARANTEE_DNS_ONLY,
    GUARANTEE_SYSCALLS,
    GUARANTEE_SIGNALS,
    GUARANTEE_ABSTRACT_SOCKETS,
    GUARANTEE_PATHNAME_SOCKETS,
    GUARANTEE_OWN_UID,
    GUARANTEE_COUNT,
};

struct standing {
    const char *name;
    const char *loss;    /* what is possible when it does not hold */
    bool applies;        /* to this boundary at all */
    bool is_declared;    /* Without it the policy is not enforced. The others are hardening. */
    const char *held_by; /* NULL if it does not hold */
    const char *needs;   /* if it does not */
    bool is_fault;       /* `needs` says what is wrong here, not what is missing. */
};

struct standing guarantee_standing(const struct boundary *boundary, enum guarantee guarantee);
bool guarantee_holds(const struct boundary *boundary, enum guarantee guarantee);

/* The guarantee on which this boundary's limits on the network rest. */
enum guarantee network_guarantee(const struct boundary *boundary);

/* Refuses if a declared limit cannot be held, unless `best_effort`; reports all that is lost. */
void guarantees_require(const struct boundary *boundary, bool best_effort);

/* The same for hidden paths, which are planned later than the rest. */
void guarantees_require_hiding(const struct boundary *boundary, bool best_effort);

/* Berth's word for how much of the Landlock ruleset this kernel takes. */
const char *guarantees_ruleset_status(const struct boundary *boundary);
