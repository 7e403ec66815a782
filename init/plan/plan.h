/* Everything about a run that can be decided before a process is started. Planning reads files and
 * changes nothing. Its functions refuse rather than return errors, and what they build lives as
 * long as the process. */
#pragma once

#include "init/confine/boundary.h"
#include "policy/daemons.h"

#define APPS_MAX      64
#define FIRST_APP_UID 10000
#define BUS_UID       9001
#define BROKER_UID    9002
#define RELAY_UID     9003

/* What the operator asked for. */
struct settings {
    const char *policy_path, *manifest_path, *services_path, *audit_path, *spill_path;
    struct strings allow, hide, keep_env, command;
    enum containment containment;
    bool has_user;
    uid_t uid;
    gid_t gid;
    bool best_effort, quiet, json, trace;
    double grace, timeout; /* seconds; no timeout is 0 */
    bool caps_output;
    uint64_t max_output;
};

enum run_kind {
    RUN_BOOT,
    RUN_SERVE_EGRESS,
    /* These run one command on a harness's or a person's behalf. */
    RUN_CONTAINED,
    RUN_EXEC,
    RUN_LEARN,
};

struct swap {
    char *value; /* wiped once the broker's configuration has it */
    char *stand_in;
};

struct app {
    struct boundary boundary;
    const char *name;
    char *policy_path, *manifest_path; /* NULL if there is no such file */

    struct strings command;
    char *program;        /* NULL if the command names no file */
    enum runtime runtime; /* unstated unless we chose the command */
    struct strings env;
    struct swap *swaps; /* one for each of sandbox.credentials */

    char *scratch;    /* its HOME and TMPDIR */
    char *rpc_socket; /* NULL if it serves none */
    bool holds_stdin; /* It gets a stdin that never ends. */
};

struct planned_egress {
    char *upstream;   /* a proxy's URL, or NULL */
    char *bypass;     /* NO_PROXY for that proxy, or NULL */
    char *remote;     /* the socket of a broker outside the container, or NULL */
    char *github;     /* where api.github.com is really dialled, or NULL */
    char *roots_path; /* or NULL */
    char *ca_key, *ca_certificate;
};

struct plan {
    enum run_kind kind;
    const struct settings *settings;
    struct strings env; /* ours, with the shared secrets over it */
    struct site site;
    int abi;
    bool privileged; /* Each process can have a uid of its own. */
    bool multi_app;
    gid_t shared_gid;

    struct app *apps;
    size_t app_count;
    struct daemons daemons;
    struct planned_egress egress;
    const char *bus_socket; /* NULL for no bus */
    char *state_folder;     /* for files that we make for the apps to read; NULL if there is none */
};

#define EACH_APP(name, plan)                                                                       \
    for (struct app * (name) = (plan)->apps; (name) < (plan)->apps + (plan)->app_count; (name)++)

/* plan.c */
struct plan *plan_new(enum run_kind kind, const struct settings *settings);
struct site site_from_env(const struct strings *env, const char *app_folder);
struct app *plan_add_app(struct plan *plan, struct policy *policy, enum containment containment,
                         struct identity identity, const char *folder);
struct app *plan_find_app(const struct plan *plan, const char *name);
bool plan_needs_broker(const struct plan *plan);
const struct app *plan_governor(const struct plan *plan);
bool plan_may_call(const struct plan *plan, const struct app *caller, const struct app *target);

/* The folder that set-up opens to every app's group, with all that is in it; or NULL. */
const char *plan_shared_workspace(const struct plan *plan);

/* The files that a single app would boot from. A path is NULL if that file does not exist. */
void plan_default_files(const struct settings *settings, const struct strings *env,
                        char **policy_path, char **manifest_path);

/* apps.c: one app, or those of BERTH_APPS. */
void plan_apps(struct plan *plan);

/* containment.c: the one app of --containment or --learn. */
void plan_containment(struct plan *plan);
void plan_containment_environment(struct plan *plan);

/* command.c. Without `required`, an app whose command cannot be told is left with none. */
void plan_command(const struct plan *plan, struct app *app, bool required);

/* implicit.c: what a process needs beyond its policy, and what is hidden from it. Paths that do not
 * exist yet are left out, so a run calls it after set-up. */
void plan_implicit(const struct plan *plan, struct app *app);

/* secrets.c */
void plan_shared_secrets(struct plan *plan);
void plan_secrets(struct plan *plan); /* fills each app's environment, with stand-ins */
void plan_check_secret_files(const struct plan *plan);
void plan_forget_credentials(struct plan *plan);

/* environment.c */
void plan_app_environment(const struct plan *plan, struct app *app);
void plan_proxy_environment(const struct plan *plan, struct app *app);

/* egress.c */
void plan_egress(struct plan *plan);
void plan_remote_egress(struct plan *plan); /* after plan_secrets() */

/* daemons.c: keeps those of the services file that this boot calls for. */
void plan_daemons(struct plan *plan);

/* The first app with a capability that the daemon's `when` matches, or NULL. */
const struct app *plan_daemon_caller(const struct plan *plan, const struct daemon *daemon);

/* warnings.c: what is allowed, but is probably not what the operator thinks. */
void plan_warn(const struct plan *plan);
const struct app *plan_who_can_replace(const struct plan *plan, const char *path);
