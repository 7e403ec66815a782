#include "init/plan/runtime.h"

void runtime_begin(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

    runtime->egress_port = plan->site.egress_port;
    runtime->github_port = plan->site.github_port;
    runtime->instances = xalloc(plan->app_count * sizeof(*runtime->instances));
    EACH_INSTANCE (instance, runtime) {
        instance->app = &plan->apps[instance - runtime->instances];
        boundary_copy(&instance->boundary, &instance->app->boundary);
        strings_add_all(&instance->env, &instance->app->env);
    }
}

void runtime_claim_fences(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime)
        fence_claim(&instance->boundary.fence);
}

void runtime_allow_broker(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        struct boundary *boundary = &instance->boundary;

        if (policy_needs_broker(boundary->policy)) {
            boundary->broker_port = runtime->egress_port;
            boundary->broker_is_remote = runtime->plan->remote_broker != NULL;
            boundary->has_upstream = runtime->plan->egress.upstream != NULL;
            ports_add(&boundary->connect_ports, runtime->egress_port);
        }
        if (policy_guards_github(boundary->policy))
            ports_add(&boundary->connect_ports, runtime->github_port);
    }
}
