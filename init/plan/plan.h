/* Everything about a run that can be decided before anything is changed. Planning only reads. Its
 * functions refuse rather than return errors. What they build is constant from then on, and lives
 * as long as the process. */
#pragma once

#include "init/confine/boundary.h"
#include "init/ipc/broker_config.h"
#include "init/plan/berth.h"
#include "policy/daemons.h"

/* What the operator asked for. */
struct settings {
    const char *policy_path, *manifest_path, *services_path, *audit_path, *spill_path;
    struct strings allow, hide, show, command;
    struct strings keep_env, set_env; /* each name that --env gives; those with a value */
    const char *cache_path, *folder;
    bool with_git, with_agent, keep_groups, like_berth;
    struct strings readonly, protect;
    const char *changes_path;
    enum containment containment;
    bool has_user;
    uid_t uid;
    gid_t gid;
    bool ask, proxy_only, best_effort, quiet, log_is_text, json, trace;
    double grace, timeout; /* seconds; no timeout is 0 */
    bool caps_output;
    uint64_t max_output;
    uint64_t memory; /* bytes; no limit is 0 */
};

/* A bit each, so that a set of them fits in one. */
enum run_kind {
    RUN_BOOT = 0x1,
    RUN_SERVE_EGRESS = 0x2,
    RUN_CONTAINED = 0x4,
    RUN_UNCONFINED = 0x8, /* danger-full-access */
    RUN_EXEC = 0x10,
    RUN_LEARN = 0x20,
};

#define RUNS_FROM_FILES (RUN_BOOT | RUN_SERVE_EGRESS)

struct app {
    struct boundary boundary; /* as far as the policy alone decides it */
    const char *name;
    char *policy_path, *manifest_path; /* NULL if there is no such file */
    struct policy *compiled;           /* what --berth writes, or NULL */

    struct strings command;
    char *program;            /* NULL if the command names no file */
    enum sdk_runtime runtime; /* unstated unless we chose the command */
    struct strings env;       /* what it inherits, with stand-ins */

    char *scratch;    /* its HOME and TMPDIR, or NULL */
    bool holds_stdin; /* It gets a stdin that never ends. */
};

struct plan {
    enum run_kind kind;
    bool is_dry; /* It is only to be explained. */
    const struct settings *settings;
    struct strings env; /* ours, with the shared secrets over it */
    struct berth berth;
    struct site site;
    int abi;
    bool privileged; /* Each process can have a uid of its own. */
    bool multi_app;
    gid_t shared_gid;

    struct app *apps;
    size_t app_count;
    struct daemons daemons;
    struct egress egress;
    char *remote_broker;      /* the socket of one outside the container, or NULL */
    char *dns_socket;         /* NULL if no app has direct connections */
    const char *address_pool; /* NULL for the usual */
    char *ca_certificate;     /* NULL if nothing is inspected */
    const char *bus_socket;   /* NULL for no bus */
    char *audit_path;         /* without links; or NULL */
    const char *kept_cache;   /* the real path of --cache, or NULL */
    char *private_folder;     /* of a single command, which goes when it ends; or NULL */
    struct secrets *secrets;  /* the one part that changes: it is wiped once the broker has it */
};

#define EACH_APP(name, plan)                                                                       \
    for (const struct app *(name) = (plan)->apps; (name) < (plan)->apps + (plan)->app_count;       \
         (name)++)

/* Fills in what does not depend on the apps, from `kind`, `settings` and `env`. */
void plan_begin(struct plan *plan);

/* Takes over `policy` and `identity`. Pointers to earlier apps go stale. */
struct app *plan_add_app(struct plan *plan, struct policy *policy, enum containment containment,
                         struct identity identity, const char *folder);
const struct app *plan_find_app(const struct plan *plan, const char *name);
bool plan_needs_broker(const struct plan *plan);
bool plan_guards_github(const struct plan *plan);
const struct app *plan_governor(const struct plan *plan);
bool plan_may_call(const struct plan *plan, const struct app *caller, const struct app *target);

/* The folder that set-up opens to every app's group, with all that is in it; or NULL. */
const char *plan_shared_workspace(const struct plan *plan);

/* The files that a single app would boot from, for the caller to free. NULL if one does not exist.
 */
void plan_default_files(const struct settings *settings, const struct berth *berth,
                        char **policy_path, char **manifest_path);
