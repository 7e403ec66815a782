#include "init/cli/explain.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/cli/client.h"
#include "init/cli/page.h"
#include "init/cli/served.h"
#include "init/cli/stages.h"
#include "init/confine/boundary_json.h"
#include "init/explain/describe.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"

#define SNAPSHOT_MAX (64 * FILE_SIZE_MAX)

static bool names_a_boundary(const struct settings *settings)
{
    return settings->containment != CONTAIN_BY_POLICY || settings->policy_path ||
           settings->manifest_path || settings->allow.count || settings->hide.count ||
           settings->proxy_only || settings->readonly.count || settings->protect.count ||
           settings->has_user || settings->services_path || settings->command.count;
}

static void plan_view(struct sandbox_view *out, const struct invocation *invocation)
{
    const struct settings *settings = &invocation->settings;
    struct run *run = run_new(run_kind_of(settings), settings);
    const struct plan *plan = run->runtime.plan;

    run->draft.is_dry = true;
    run_stages(run);
    const struct app *app = invocation->app ? plan_find_app(plan, invocation->app) : plan->apps;
    if (!app)
        refuse("check --app and BERTH_APPS", "there is no app named %s", invocation->app);
    *out = (struct sandbox_view){ .boundary = run->runtime.instances[app - plan->apps].boundary,
                                  .runs_anyway = settings->best_effort };
}

/* No process in a sandbox may talk to init, so each is left a copy of its own boundary. */
static bool read_snapshot(struct boundary *out, const char *app)
{
    const char *path = getenv(BOUNDARY_VARIABLE);
    AUTO_DIAGS struct diags ignored = { 0 };
    AUTO_TEXT struct text source = { 0 };

    if (!path || !*path)
        return false;
    AUTO_NODE struct node *root =
        file_read(path, SNAPSHOT_MAX, &source) < 0 ? NULL : node_parse_json(&source, &ignored);
    const char *fault = codec_read(root, boundary_coder, out);
    if (fault)
        refuse("unset AGENT_INIT_BOUNDARY, or name a manifest with --manifest",
               "cannot read this sandbox's boundary from %s: %s is missing or unknown", path,
               fault);
    if (app && !streq(app, out->policy->name))
        refuse("ask from outside the sandbox, with docker exec",
               "from inside \"%s\", no other app can be described", out->policy->name);
    if (boundary_limits_reads(out)) /* It was written before this grant was made. */
        boundary_grant(out, path, ACCESS_READ, "this description");
    return true;
}

static void find_boundary(struct sandbox_view *out, const struct invocation *invocation)
{
    bool is_named = names_a_boundary(&invocation->settings);

    *out = (struct sandbox_view){ .is_live = true, .runs_anyway = true };
    if (!is_named && read_snapshot(&out->boundary, invocation->app))
        return;
    AUTO_NODE struct node *answer =
        is_named ? NULL
                 : client_try(&(struct query){ .verb = CONTROL_DESCRIBE, .app = invocation->app });
    node_exact_strings(node_get(answer, "approved"), &out->approved);
    if (answer)
        client_read_boundary(&out->boundary, answer);
    else if (!is_named && client_found_init())
        refuse("run this with docker exec as the user that the container started as, or name a "
               "manifest with --manifest",
               "an init has booted here, but does not answer this process");
    else
        plan_view(out, invocation);
}

static void find_view(struct sandbox_view *out, const struct invocation *invocation)
{
    find_boundary(out, invocation);
    if (out->boundary.broker_is_remote)
        served_follow_from_container(out);
    else if (!out->is_live && !names_a_boundary(&invocation->settings))
        served_follow_from_host(out);
}

int mode_describe(const struct invocation *invocation)
{
    struct page page = { .fd = STDOUT_FILENO };
    AUTO_STRINGS struct strings sentences = { 0 };
    struct text document = { 0 };
    struct sandbox_view view;

    find_view(&view, invocation);
    if (invocation->settings.json) {
        describe_as_json(&(struct json){ .out = &document }, &view);
        print_document(&document);
        return EXIT_YES;
    }
    describe_in_words(&sentences, &view);
    for (size_t i = 0; i < sentences.count; i++) {
        page_cell(&page, starts_with(sentences.items[i], "Not enforced") ? CAUTION : PLAIN, "%s",
                  sentences.items[i]);
        page_end_row(&page);
    }
    page_print(&page);
    return EXIT_YES;
}

static const char *const verdicts[] = {
    [EFFECT_ALLOW] = "allowed", [EFFECT_ASK] = "needs approval", [EFFECT_DENY] = "denied"
};

/* Returns the file, or NULL if no line decides. */
static const char *deciding_place(const struct answer *answer, const struct policy *policy,
                                  unsigned *line)
{
    *line = answer->rule ? answer->rule->line : answer->grant ? answer->grant->line : 0;
    if (!answer->rule && !answer->grant)
        return NULL;
    return answer->rule ? policy->source : capability_source(answer->grant, policy->source);
}

static void print_answer_json(const struct answer *answer, const struct policy *policy,
                              const char *request)
{
    struct text document = { 0 };
    struct json json = { .out = &document };
    unsigned line;

    json_open_map(&json, NULL);
    json_string(&json, "request", request);
    json_bool(&json, "allowed", answer->effect == EFFECT_ALLOW);
    json_string(&json, "effect", effect_names[answer->effect]);
    json_string(&json, "reason", text_string(&answer->reason));
    json_string(&json, "file", deciding_place(answer, policy, &line));
    json_number(&json, "line", line);
    json_string(&json, "note", answer->note.length ? answer->note.data : NULL);
    json_string(&json, "add", answer->missing);
    json_string(&json, "fix", answer->fix.length ? answer->fix.data : NULL);
    json_close(&json);
    print_document(&document);
}

static void add_field(struct page *page, const char *label, const struct text *value)
{
    if (value->length == 0)
        return;
    page_cell(page, PLAIN, "  %s:", label);
    page_cell(page, PLAIN, "%s", value->data);
    page_end_row(page);
}

static void print_answer(const struct answer *answer, const struct policy *policy,
                         const char *request)
{
    static const enum style styles[] = {
        [EFFECT_ALLOW] = GOOD, [EFFECT_ASK] = CAUTION, [EFFECT_DENY] = BAD
    };
    struct page page = { .fd = STDOUT_FILENO };
    unsigned line;
    const char *file = deciding_place(answer, policy, &line);
    AUTO_TEXT struct text place = { 0 };

    if (file)
        text_printf(&place, line ? "%s:%u" : "%s", file, line);
    page_add(&page, styles[answer->effect], "%s", verdicts[answer->effect]);
    page_line(&page, PLAIN, ": %s", request);
    add_field(&page, "why", &answer->reason);
    add_field(&page, "from", &place);
    add_field(&page, "note", &answer->note);
    add_field(&page, "fix", &answer->fix);
    page_print(&page);
}

int mode_why(const struct invocation *invocation)
{
    const char *request = invocation->operands.items[0];
    CLEANUP(answer_free) struct answer answer = { 0 };
    struct sandbox_view view;

    find_view(&view, invocation);
    const char *fault = answer_request(&answer, &view, request);
    if (fault) {
        log_error("write it as a capability, like filesystem:write:/etc/passwd or "
                  "network:host:example.com",
                  "\"%s\" %s", request, fault);
        return EXIT_USAGE;
    }
    if (invocation->settings.json)
        print_answer_json(&answer, view.boundary.policy, request);
    else if (!invocation->settings.quiet)
        print_answer(&answer, view.boundary.policy, request);
    return answer.effect == EFFECT_ALLOW ? EXIT_YES : EXIT_NO;
}
