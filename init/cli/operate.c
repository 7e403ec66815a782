#include "init/cli/operate.h"

#include <inttypes.h>
#include <unistd.h>

#include "init/cli/client.h"
#include "init/cli/page.h"
#include "init/ipc/remote_boot.h"
#include "init/log/log.h"
#include "policy/decide.h"
#include "policy/kinds.h"

static const char *field(const struct node *map, const char *key)
{
    const struct node *node = node_get(map, key);

    return node && node->text ? node->text : "-";
}

static void print_as_json(const struct node *answer)
{
    struct text document = { 0 };

    node_write(&(struct json){ .out = &document }, NULL, answer);
    print_document(&document);
}

/* Name, state and pid, then the fields in the NULL-ended `keys`. */
static void add_processes(struct page *page, const struct node *list, const char *titles,
                          const char *const *keys)
{
    if (node_count(list) == 0)
        return;
    page_heading(page, titles);
    for (size_t i = 0; i < list->count; i++) {
        const struct node *process = list->items[i];

        page_cell(page, PLAIN, "%s", field(process, "name"));
        if (node_get(process, "pid"))
            page_cell(page, GOOD, "%s", field(process, "state"));
        else
            page_cell(page, BAD, "%s (%s)", field(process, "state"), field(process, "exitCode"));
        page_cell(page, PLAIN, "%s", field(process, "pid"));
        for (const char *const *key = keys; *key; key++)
            page_cell(page, PLAIN, "%s", field(process, *key));
        page_end_row(page);
    }
    page_break(page);
}

static void add_counters(struct page *page, const struct node *counters)
{
    AUTO_TEXT struct text list = { 0 };

    if (!counters)
        return;
    for (size_t i = 0; i < counters->count; i++)
        text_printf(&list, "%s%s %s", i ? ", " : "", counters->items[i]->key,
                    field(counters, counters->items[i]->key));
    page_cell(page, STRONG, "%s", counters->key);
    page_cell(page, PLAIN, "%s", text_string(&list));
    page_end_row(page);
}

static void add_lost_bus(struct page *page, const struct node *apps)
{
    for (size_t i = 0; i < node_count(apps); i++)
        if (node_number(apps->items[i], "lostBus"))
            page_line(page, BAD,
                      "%s has been without the bus since that restarted; restart the container",
                      field(apps->items[i], "name"));
}

static void add_changes(struct page *page, const struct node *list)
{
    if (node_count(list) == 0)
        return;
    page_heading(page, "APP,CHANGE,LEFT,CAPABILITY");
    for (size_t i = 0; i < list->count; i++) {
        const struct node *change = list->items[i];

        page_cell(page, PLAIN, "%s", field(change, "app"));
        page_cell(page, CAUTION, "%s", field(change, "change"));
        page_cell(page, PLAIN, "%s%s", field(change, "secondsLeft"),
                  node_get(change, "secondsLeft") ? "s" : "");
        page_cell(page, PLAIN, "%s", field(change, "capability"));
        page_end_row(page);
    }
    page_break(page);
}

int mode_status(const struct invocation *invocation)
{
    AUTO_NODE struct node *status = client_ask(&(struct query){ .verb = CONTROL_STATUS });
    bool healthy = node_number(status, "healthy");
    struct page page = { .fd = STDOUT_FILENO };

    if (invocation->settings.json) {
        print_as_json(status);
    } else if (!invocation->settings.quiet) {
        add_processes(&page, node_get(status, "apps"), "APP,STATE,PID,UID,NETWORK",
                      (const char *[]){ "uid", "network", NULL });
        add_processes(&page, node_get(status, "services"), "SERVICE,STATE,PID,RESTARTS",
                      (const char *[]){ "restarts", NULL });
        add_changes(&page, node_get(status, "changes"));
        add_counters(&page, node_get(status, "bus"));
        add_counters(&page, node_get(status, "broker"));
        page_break(&page);
        if (node_number(status, "pending"))
            page_line(&page, CAUTION, "%s waiting for approval; see --pending",
                      field(status, "pending"));
        add_lost_bus(&page, node_get(status, "apps"));
        page_line(&page, healthy ? GOOD : BAD, healthy ? "healthy" : "unhealthy");
        page_print(&page);
    }
    return healthy ? EXIT_YES : EXIT_NO;
}

int mode_metrics(const struct invocation *invocation)
{
    AUTO_NODE struct node *metrics = client_ask(&(struct query){ .verb = CONTROL_METRICS });
    struct page page = { .fd = STDOUT_FILENO };

    (void)invocation;
    text_puts(&page.text, metrics->text ? metrics->text : "");
    page_print(&page);
    return EXIT_YES;
}

int mode_pending(const struct invocation *invocation)
{
    AUTO_NODE struct node *list = client_ask(&(struct query){ .verb = CONTROL_PENDING });
    struct page page = { .fd = STDOUT_FILENO };

    if (invocation->settings.json) {
        print_as_json(list);
        return EXIT_YES;
    }
    if (list->count)
        page_heading(&page, "ID,APP,LEFT,REQUEST");
    else
        page_line(&page, PLAIN, "nothing is waiting");
    for (size_t i = 0; i < list->count; i++) {
        page_cell(&page, PLAIN, "%s", field(list->items[i], "id"));
        page_cell(&page, PLAIN, "%s", field(list->items[i], "app"));
        page_cell(&page, PLAIN, "%ss", field(list->items[i], "secondsLeft"));
        page_cell(&page, CAUTION, "%s", field(list->items[i], "request"));
        page_end_row(&page);
    }
    page_print(&page);
    return EXIT_YES;
}

/* The text came from an app, so init takes it for a capability only once we have sent it back. */
void operate_answer(const struct query *query)
{
    AUTO_NODE struct node *answer = client_ask(query);
    struct query grant = { CONTROL_GRANT, node_string(answer, "app"), .may_be_refused = true,
                           .command = node_string(answer, "grant") };

    if (grant.command)
        node_free(client_ask(&grant));
}

int mode_answer(const struct invocation *invocation)
{
    bool approves = invocation->mode == MODE_APPROVE;
    struct query query = { .verb = !approves            ? CONTROL_REJECT
                                   : invocation->always ? CONTROL_APPROVE_ALWAYS
                                                        : CONTROL_APPROVE };

    if (!parse_number(invocation->operands.items[0], UINT64_MAX, &query.id)) {
        log_error("give a number from agent-init --pending", "\"%s\" is not an id",
                  invocation->operands.items[0]);
        return EXIT_USAGE;
    }
    operate_answer(&query);
    log_info("%s request %" PRIu64, approves ? "approved" : "rejected", query.id);
    return EXIT_YES;
}

/* Of a capability that names one host or a GitHub scope. For any other, nothing is known. */
static struct verdict judge(const struct policy *policy, const char *text)
{
    CLEANUP(capability_free) struct capability capability = { 0 };
    struct verdict verdict = { .effect = EFFECT_ALLOW };
    struct host host;

    if (!capability_parse(&capability, text))
        return verdict;
    if (capability.right.mechanism == MECHANISM_GITHUB)
        verdict.grant = policy_find_match(policy, text);
    else if (capability.right.mechanism == MECHANISM_HOST &&
             !host_parse(&host, capability.scope, strlen(capability.scope), 443))
        verdict = decide_host(policy, &host);
    return verdict;
}

/* The operator would otherwise believe in a change that has no effect. */
static void warn_if_overruled(const struct query *change)
{
    AUTO_NODE struct node *answer =
        client_try(&(struct query){ CONTROL_POLICY, .app = change->app });
    struct remote_state state = { 0 };
    struct verdict verdict = { .effect = EFFECT_ALLOW };
    AUTO_TEXT struct text rule = { 0 };

    if (!codec_read(answer, remote_state_coder, &state))
        verdict = judge(state.policy, change->command);
    if (change->verb == CONTROL_GRANT && verdict.effect == EFFECT_DENY && verdict.rule) {
        rule_explain(&rule, verdict.rule);
        log_warning("change the rule in " MANIFEST_FILE ", and restart", "it is still %s",
                    rule.data);
    } else if (change->verb == CONTROL_REVOKE && verdict.effect != EFFECT_DENY && verdict.grant &&
               verdict.grant->kind) {
        log_warning("revoke that too", "it is still granted by %s", verdict.grant->text);
    }
    codec_free(remote_state_coder, &state);
}

int mode_grant(const struct invocation *invocation)
{
    bool grants = invocation->mode == MODE_GRANT;
    double milliseconds = invocation->grant_time * 1000;
    struct query query = {
        .verb = grants ? CONTROL_GRANT : CONTROL_REVOKE,
        .app = invocation->app,
        .id = milliseconds > 0 && milliseconds < 1 ? 1 : (uint64_t)milliseconds,
        .command = invocation->operands.items[0],
    };

    node_free(client_ask(&query));
    log_info("%s %s", grants ? "granted" : "revoked", query.command);
    warn_if_overruled(&query);
    return EXIT_YES;
}

int mode_reload(const struct invocation *invocation)
{
    AUTO_NODE struct node *changed = client_ask(&(struct query){ .verb = CONTROL_RELOAD });

    (void)invocation;
    for (size_t i = 0; i < changed->count; i++)
        log_info("%s has a new value", changed->items[i]->text);
    if (changed->count == 0)
        log_info("no credential has changed");
    return EXIT_YES;
}
