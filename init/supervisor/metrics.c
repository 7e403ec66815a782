#include "init/supervisor/metrics.h"

#include <inttypes.h>

#include "init/log/audit.h"
#include "init/os/census.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/services.h"
#include "init/supervisor/watchdog.h"
#include "version.h"

#define PREFIX  "agent_init_"
#define UNKNOWN UINT64_MAX /* It gets no sample, since a zero would be a claim. */

/* All that is known of one app. */
struct figures {
    uint64_t is_up, memory, memory_limit, kills;
    struct question_counts questions;
    struct {
        uint64_t connections, subscriptions;
        struct bus_traffic events;
    } bus;
    struct broker_usage broker;
};

#define AT(field) offsetof(struct figures, field)

/* A row with no help continues the family above it. */
static const struct series {
    const char *name, *labels;
    size_t offset;
    const char *help;
} app_series[] = {
    /* clang-format off */
    { "app_up", "", AT(is_up), "Whether the app is running." },
    { "app_memory_bytes", "", AT(memory), "Anonymous, shared and swapped memory of the app and its commands." },
    { "app_memory_limit_bytes", "", AT(memory_limit), "The app's resources.memory_mb." },
    { "app_memory_kills_total", "", AT(kills), "Processes of the app that were killed for their memory." },
    { "questions_total", "", AT(questions.asked), "Questions put to the operator." },
    { "questions_pending", "", AT(questions.pending), "Questions that wait for an answer." },
    { "answers_total", ",answer=\"approved\"", AT(questions.approved), "Questions that have ended, by how." },
    { "answers_total", ",answer=\"rejected\"", AT(questions.rejected), NULL },
    { "answers_total", ",answer=\"unanswered\"", AT(questions.unanswered), NULL },
    { "answers_total", ",answer=\"withdrawn\"", AT(questions.withdrawn), NULL },
    { "bus_connections", "", AT(bus.connections), "The app's open connections to the bus." },
    { "bus_subscriptions", "", AT(bus.subscriptions), "The app's subscriptions." },
    { "bus_published_total", "", AT(bus.events.published), "Events that the app has published." },
    { "bus_delivered_total", "", AT(bus.events.delivered), "Events that were sent to the app." },
    { "bus_dropped_total", "", AT(bus.events.dropped), "Frames that the app missed by not reading." },
    { "bus_denied_total", "", AT(bus.events.denied), "Publishes and subscriptions that a rule denied." },
    /* clang-format on */
}, broker_series[] = {
    /* clang-format off */
    { "broker_decisions_total", ",subject=\"host\",decision=\"allowed\"", AT(broker.hosts_allowed), "Decisions on hosts, and on the HTTP requests that the broker can read." },
    { "broker_decisions_total", ",subject=\"host\",decision=\"denied\"", AT(broker.hosts_denied), NULL },
    { "broker_decisions_total", ",subject=\"request\",decision=\"allowed\"", AT(broker.requests_allowed), NULL },
    { "broker_decisions_total", ",subject=\"request\",decision=\"denied\"", AT(broker.requests_denied), NULL },
    { "broker_sent_bytes_total", "", AT(broker.origins.written), "Bytes sent to hosts for the app." },
    { "broker_received_bytes_total", "", AT(broker.origins.read), "Bytes received from hosts for the app." },
    { "broker_connections", "", AT(broker.connections), "The app's open connections to the broker." },
    { "broker_connections_accepted_total", "", AT(broker.accepted), "Connections from the app that the broker has taken." },
    { "broker_connections_refused_total", "", AT(broker.refused), "Connections from the app that met a limit or failed at TLS." },
    /* clang-format on */
};

static void add_family(struct text *out, const char *name, const char *help)
{
    text_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
                ends_with(name, "_total") ? "counter" : "gauge");
}

/* `labels` follow the first, and are escaped already. */
static void add_sample(struct text *out, const char *name, const char *key, const char *label,
                       const char *labels, uint64_t value)
{
    if (value == UNKNOWN)
        return;
    text_printf(out, PREFIX "%s{%s=\"", name, key);
    for (const char *c = label; *c; c++) {
        text_puts(out, strchr("\\\"\n", *c) ? "\\" : "");
        text_add(out, *c == '\n' ? "n" : c, 1);
    }
    text_printf(out, "\"%s} %" PRIu64 "\n", labels, value);
}

static void add_series(struct text *out, const struct series *series, const struct plan *plan,
                       const struct figures *figures)
{
    if (series->help)
        add_family(out, series->name, series->help);
    for (size_t i = 0; i < plan->app_count; i++) {
        uint64_t value;

        memcpy(&value, (const char *)&figures[i] + series->offset, sizeof(value));
        add_sample(out, series->name, "app", plan->apps[i].name, series->labels, value);
    }
}

static void add_apps(struct text *out, const struct supervisor *supervisor,
                     const struct counters *counters, struct figures *figures)
{
    const struct runtime *runtime = supervisor->runtime;
    uint64_t memory[APPS_MAX];
    bool is_measured = watchdog_measure(memory);

    for (size_t i = 0; i < runtime->plan->app_count; i++) {
        const struct bus_usage *bus = &counters->bus_apps[i];
        uint64_t limit = resources_memory_bytes(&runtime->instances[i].boundary.policy->resources);

        figures[i].is_up = supervisor->children[i].pid != 0;
        figures[i].memory = is_measured ? memory[i] : UNKNOWN;
        figures[i].memory_limit = limit ? limit : UNKNOWN;
        figures[i].kills = kills_count(i);
        figures[i].questions = approvals_counts(i);
        figures[i].bus.connections = bus->connections;
        figures[i].bus.subscriptions = bus->subscriptions;
        figures[i].bus.events = bus->traffic;
    }
    for (size_t i = 0; i < COUNT_OF(app_series); i++)
        add_series(out, &app_series[i], runtime->plan, figures);
}

static void add_broker(struct text *out, const struct plan *plan, const struct counters *counters,
                       struct figures *figures)
{
    for (size_t i = 0; i < plan->app_count; i++)
        figures[i].broker = counters->broker.apps[i];
    for (size_t i = 0; i < COUNT_OF(broker_series); i++)
        add_series(out, &broker_series[i], plan, figures);
    add_family(out, "broker_strangers_total", "Connections refused because they came from no app.");
    text_printf(out, PREFIX "broker_strangers_total %" PRIu64 "\n", counters->broker.strangers);
}

static uint64_t is_up(const struct service *service)
{
    return service->pid != 0;
}

static uint64_t restarts_of(const struct service *service)
{
    return service->restarts;
}

static uint64_t memory_of(const struct service *service)
{
    struct member member = { 0 };

    return service->pid && proc_is_own() && census_read(&member, service->pid) ? member.bytes
                                                                               : UNKNOWN;
}

static void add_services(struct text *out, const char *name, const char *help,
                         uint64_t (*measure)(const struct service *))
{
    size_t count;
    struct service *const *services = services_list(&count);

    add_family(out, name, help);
    for (size_t i = 0; i < count; i++)
        add_sample(out, name, "service", services[i]->name,
                   services[i]->is_helper ? ",kind=\"helper\"" : ",kind=\"daemon\"",
                   measure(services[i]));
}

void metrics_write(struct text *out, const struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->runtime->plan;
    AUTO_FREE struct figures *figures = xalloc(plan->app_count * sizeof(*figures));
    struct counters counters;

    services_launch_all(); /* so that none is reported down before its start */
    helpers_count(&counters);
    add_family(out, "info", "This boot, with which every counter started at zero.");
    add_sample(out, "info", "boot_id", audit_boot_id(), ",version=\"" VERSION "\"", 1);
    if (plan->kind != RUN_SERVE_EGRESS)
        add_apps(out, supervisor, &counters, figures);
    if (!plan->remote_broker)
        add_broker(out, plan, &counters, figures);
    add_services(out, "service_up", "Whether the helper or daemon is running.", is_up);
    add_services(out, "service_restarts_total", "Times that it was started again.", restarts_of);
    add_services(out, "service_memory_bytes",
                 "Anonymous, shared and swapped memory of its first process.", memory_of);
}
