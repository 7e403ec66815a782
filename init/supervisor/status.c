/* What init can tell the operator about itself. */
#include <stdlib.h>

#include "init/log/audit.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/control.h"
#include "init/supervisor/services.h"
#include "init/supervisor/supervisor.h"

#define DENIALS_KEPT 256

/* The latest, in a ring. */
static struct denial {
    size_t app;
    char *capability;
} denials[DENIALS_KEPT];
static uint64_t denial_count;

void status_note_denied(size_t app, const char *capability)
{
    struct denial *slot = &denials[denial_count++ % DENIALS_KEPT];

    free(slot->capability);
    *slot = (struct denial){ app, xstrdup(capability) };
}

uint64_t status_denied_count(void)
{
    return denial_count;
}

void status_list_denied(struct strings *out, size_t app, uint64_t after)
{
    if (denial_count > DENIALS_KEPT && after < denial_count - DENIALS_KEPT)
        after = denial_count - DENIALS_KEPT;
    for (; after < denial_count; after++) {
        const struct denial *denial = &denials[after % DENIALS_KEPT];

        if (denial->app == app && !strings_has(out, denial->capability))
            strings_add(out, denial->capability);
    }
}

static bool write_apps(struct json *json)
{
    bool healthy = true;

    json_open_list(json, "apps");
    for (size_t i = 0; i < supervisor.plan->app_count; i++) {
        const struct child *child = &supervisor.children[i];

        json_open_map(json, NULL);
        json_string(json, "name", child->app->name);
        json_string(json, "state", child->pid ? "running" : "exited");
        json_number(json, child->pid ? "pid" : "exitCode",
                    child->pid ? child->pid : child->exit_code);
        json_number(json, "uid", child->app->boundary.identity.uid);
        json_string(json, "network", network_class_names[child->app->boundary.network]);
        json_close(json);
        healthy &= child->pid != 0;
    }
    json_close(json);
    return healthy;
}

static bool write_services(struct json *json)
{
    bool healthy = true;
    size_t count;
    struct kept *const *services = services_list(&count);

    json_open_list(json, "services");
    for (size_t i = 0; i < count; i++) {
        const struct kept *kept = services[i];

        json_open_map(json, NULL);
        json_string(json, "name", kept->name);
        json_string(json, "state",
                    kept->pid        ? "running"
                    : kept->finished ? "exited"
                                     : "restarting");
        json_number(json, kept->pid ? "pid" : "exitCode", kept->pid ? kept->pid : kept->exit_code);
        json_number(json, "restarts", kept->restarts);
        json_close(json);
        healthy &= kept->pid || (kept->finished && kept->exit_code == 0);
    }
    json_close(json);
    return healthy;
}

void status_write(struct json *json)
{
    struct counters counters;

    services_launch_all(); /* so that none is reported down before its start */
    own_services_count(&counters);
    json_open_map(json, NULL);
    json_string(json, "bootId", audit_boot_id());
    bool healthy = write_apps(json);
    healthy &= write_services(json);
    json_open_map(json, "bus");
    json_number(json, "connections", (int64_t)counters.bus.connections);
    json_number(json, "subscriptions", (int64_t)counters.bus.subscriptions);
    json_number(json, "published", (int64_t)counters.bus.published);
    json_number(json, "delivered", (int64_t)counters.bus.delivered);
    json_number(json, "dropped", (int64_t)counters.bus.dropped);
    json_number(json, "denied", (int64_t)counters.bus.denied);
    json_close(json);
    json_open_map(json, "broker");
    json_number(json, "connections", (int64_t)counters.broker.connections);
    json_number(json, "allowed", (int64_t)counters.broker.allowed);
    json_number(json, "denied", (int64_t)counters.broker.denied);
    json_close(json);
    json_number(json, "pending", (int64_t)approvals_count());
    json_bool(json, "healthy", healthy && !supervisor.stopping);
    json_close(json);
}
