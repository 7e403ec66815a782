/* What only becomes known as a plan is carried out: ports, folders, and the grants that depend on
 * what is on the disk after set-up. It lives as long as the process. */
#pragma once

#include "init/os/mirror.h"
#include "init/plan/plan.h"

/* One app, as it is about to run. */
struct instance {
    const struct app *app;
    struct boundary boundary;
    struct strings env;
    char *rpc_socket; /* NULL if it serves none */
};

struct runtime {
    const struct plan *plan;
    struct instance *instances; /* one for each app */
    uint16_t egress_port, github_port;
    const char *state_folder;   /* for files that we make for the apps to read; or NULL */
    struct substitution record; /* of a cache in the project, to be undone; its path may be NULL */
};

#define EACH_INSTANCE(name, runtime)                                                               \
    for (struct instance * (name) = (runtime)->instances;                                          \
         (name) < (runtime)->instances + (runtime)->plan->app_count; (name)++)

void runtime_begin(struct runtime *runtime); /* from `plan` */
void runtime_claim_fences(struct runtime *runtime);
void runtime_allow_broker(struct runtime *runtime); /* once its ports are known */
