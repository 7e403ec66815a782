#include "init/supervisor/status.h"

#include "init/log/audit.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/grants.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/services.h"

static bool write_apps(struct json *json, const struct supervisor *supervisor,
                       const struct counters *counters)
{
    const struct plan *plan = supervisor->runtime->plan;
    bool healthy = true;

    json_open_list(json, "apps");
    for (size_t i = 0; i < plan->app_count && plan->kind != RUN_SERVE_EGRESS; i++) {
        const struct child *child = &supervisor->children[i];
        const struct bus_usage *bus = &counters->bus_apps[i];
        bool has_lost_bus = bus->is_cut_off || bus->subscriptions_lost;

        json_open_map(json, NULL);
        json_string(json, "name", child->instance->app->name);
        json_string(json, "state", child->pid ? "running" : "exited");
        json_number(json, child->pid ? "pid" : "exitCode",
                    child->pid ? child->pid : child->exit_code);
        json_number(json, "uid", child->instance->boundary.identity.uid);
        json_string(json, "network", network_class_names[child->instance->boundary.network]);
        if (has_lost_bus)
            json_bool(json, "lostBus", true);
        json_close(json);
        healthy &= child->pid && !has_lost_bus;
    }
    json_close(json);
    return healthy;
}

static bool write_services(struct json *json)
{
    bool healthy = true;
    size_t count;
    struct service *const *services = services_list(&count);

    json_open_list(json, "services");
    for (size_t i = 0; i < count; i++) {
        const struct service *service = services[i];

        json_open_map(json, NULL);
        json_string(json, "name", service->name);
        json_string(json, "state",
                    service->pid        ? "running"
                    : service->finished ? "exited"
                                        : "restarting");
        json_number(json, service->pid ? "pid" : "exitCode",
                    service->pid ? service->pid : service->exit_code);
        json_number(json, "restarts", service->restarts);
        json_close(json);
        healthy &= service->pid || (service->finished && service->exit_code == 0);
    }
    json_close(json);
    return healthy;
}

static void write_bus(struct json *json, const struct counters *counters)
{
    struct bus_traffic total = counters->bus.others;

    for (size_t i = 0; i < APPS_MAX; i++) {
        const struct bus_traffic *app = &counters->bus_apps[i].traffic;

        total.published += app->published;
        total.delivered += app->delivered;
        total.dropped += app->dropped;
        total.denied += app->denied;
    }
    json_open_map(json, "bus");
    json_number(json, "connections", (int64_t)counters->bus.connections);
    json_number(json, "subscriptions", (int64_t)counters->bus.subscriptions);
    json_number(json, "published", (int64_t)total.published);
    json_number(json, "delivered", (int64_t)total.delivered);
    json_number(json, "dropped", (int64_t)total.dropped);
    json_number(json, "denied", (int64_t)total.denied);
    json_close(json);
}

static void write_broker(struct json *json, const struct broker_counters *counters)
{
    uint64_t connections = 0, allowed = 0, denied = counters->strangers;

    for (const struct broker_usage *app = counters->apps; app < counters->apps + APPS_MAX; app++) {
        connections += app->connections;
        allowed += app->hosts_allowed;
        denied += app->hosts_denied + app->requests_denied + app->refused;
    }
    json_open_map(json, "broker");
    json_number(json, "connections", (int64_t)connections);
    json_number(json, "allowed", (int64_t)allowed);
    json_number(json, "denied", (int64_t)denied);
    json_close(json);
}

void status_write(struct json *json, const struct supervisor *supervisor)
{
    struct counters counters;

    services_launch_all(); /* so that none is reported down before its start */
    helpers_count(&counters);
    json_open_map(json, NULL);
    json_string(json, "bootId", audit_boot_id());
    bool healthy = write_apps(json, supervisor, &counters);
    healthy &= write_services(json);
    write_bus(json, &counters);
    write_broker(json, &counters.broker);
    grants_write(json, "changes");
    json_number(json, "pending", (int64_t)approvals_count());
    json_bool(json, "healthy", healthy && !supervisor->stopping);
    json_close(json);
}
