#include "init/explain/answer.h"

#include <stdlib.h>

#include "policy/decide.h"

void answer_with(struct answer *answer, enum effect effect, const char *format, ...)
{
    va_list args;

    answer->effect = effect;
    text_cut(&answer->reason, 0);
    va_start(args, format);
    text_vprintf(&answer->reason, format, args);
    va_end(args);
}

void answer_granted(struct answer *answer, const struct capability *grant)
{
    answer->grant = grant;
    answer_with(answer, EFFECT_ALLOW, "granted by %s", grant->text);
}

void answer_by_rule(struct answer *answer, const struct rule *rule)
{
    if (!rule)
        return;
    answer->rule = rule;
    answer_with(answer, rule->effect,
                "the sandbox rule {effect: %s, %s: \"%s\"} is the last that matches%s%s",
                effect_names[rule->effect], subject_names[rule->subject], rule->pattern,
                rule->message ? ": " : "", rule->message ? rule->message : "");
    if (rule->effect != EFFECT_ALLOW)
        text_puts(&answer->fix, "remove that rule, or put an allow rule after it");
}

void answer_missing(struct answer *answer, const struct sandbox_view *view, const char *capability)
{
    const struct boundary *boundary = &view->boundary;
    struct capability parsed;
    bool declarable =
        boundary->containment == CONTAIN_BY_POLICY && !streq(boundary->policy->source, "--allow");

    if (capability_parse(&parsed, capability)) {
        declarable &= !parsed.path || path_is_declarable(parsed.path);
        capability_free(&parsed);
    }
    answer->missing = xstrdup(capability);
    text_printf(&answer->fix,
                declarable ? "add %s to capabilities in berth.yml" : "pass --allow %s", capability);
}

void answer_relying_on(struct answer *answer, const struct sandbox_view *view,
                       enum guarantee guarantee)
{
    struct standing standing = guarantee_standing(&view->boundary, guarantee);

    if (standing.held_by)
        return;
    if (view->runs_anyway)
        answer_with(answer, EFFECT_ALLOW, "the policy denies it, but that is not enforced here: %s",
                    standing.loss);
    else
        text_puts(&answer->note,
                  "this cannot be enforced here, so nothing would run without --best-effort");
}

static void answer_subject(struct answer *answer, const struct policy *policy, enum subject subject,
                           const char *text)
{
    answer_with(answer, EFFECT_ALLOW, "no sandbox rule matches it");
    answer_by_rule(answer, decide_subject(policy, subject, text).rule);
    if (subject == SUBJECT_EXEC_COMMAND)
        text_puts(&answer->note,
                  "exec_command rules bind only agent-init --exec, not what the app starts");
}

static void answer_declared(struct answer *answer, const struct sandbox_view *view,
                            const char *request)
{
    const struct capability *grant = policy_find_match(view->boundary.policy, request);

    if (grant && !grant->void_scope) {
        answer_granted(answer, grant);
    } else {
        answer_with(answer, EFFECT_DENY, "no capability grants it");
        answer_missing(answer, view, request);
    }
}

static void answer_github(struct answer *answer, const struct sandbox_view *view,
                          const char *request)
{
    const struct policy *policy = view->boundary.policy;
    struct answer host = { 0 };

    answer_declared(answer, view, request);
    answer_host(&host, view, GITHUB_HOST);
    if (answer->grant && host.rule && host.effect != EFFECT_ALLOW)
        answer_by_rule(answer, host.rule);
    else if (!answer->grant && host.effect == EFFECT_ALLOW &&
             (!policy_guards_github(policy) || host.note.length))
        answer_with(answer, EFFECT_ALLOW,
                    "no capability grants it, but " GITHUB_HOST
                    " can be reached with no check on its requests");
    answer_free(&host);
}

/* The folder that set-up made for the caller is what lets it in, whether declared or implied. */
static void answer_invoke(struct answer *answer, const struct sandbox_view *view,
                          const struct capability *request)
{
    AUTO_FREE char *folder =
        xformat("/run/berth/%s/peers/%s", request->scope, view->boundary.policy->name);
    AUTO_FREE char *real = walk_resolve(folder);
    bool has_folder = boundary_find(&view->boundary, real, ACCESS_SOCKET);

    answer_declared(answer, view, request->text);
    if (!answer->grant && has_folder) {
        answer_with(answer, EFFECT_ALLOW, "%s is the governor, which every governed app may call",
                    request->scope);
    } else if (answer->grant && !has_folder && view->is_live) {
        answer_with(answer, EFFECT_DENY, "it is declared, but no app named %s is in this container",
                    request->scope);
        text_puts(&answer->fix, "add that app to BERTH_APPS");
    }
}

static const char *answer_capability(struct answer *answer, const struct sandbox_view *view,
                                     const struct capability *request)
{
    switch (request->kind) {
    case GRANT_READ:
    case GRANT_WRITE:
        answer_path(answer, view, *request->path ? request->path : "/",
                    request->kind == GRANT_READ ? ACCESS_READ : ACCESS_WRITE);
        return NULL;
    case GRANT_HOST:
        return answer_host(answer, view, request->scope);
    case GRANT_CONNECT:
    case GRANT_BIND:
    case GRANT_LOCALHOST:
    case GRANT_PRIVATE:
        return answer_network(answer, view, request);
    case GRANT_GITHUB:
        answer_github(answer, view, request->text);
        return NULL;
    case GRANT_INVOKE:
        answer_invoke(answer, view, request);
        return NULL;
    case GRANT_TERMINAL:
        answer_declared(answer, view, request->text);
        return NULL;
    default:
        answer_declared(answer, view, request->text);
        text_puts(&answer->note,
                  "agent-init only records this kind of capability, and enforces nothing for it");
        return NULL;
    }
}

/* What follows "name:" in the request, or NULL. */
static const char *after(const char *request, const char *name)
{
    size_t length = strlen(name);

    if (!starts_with(request, name) || request[length] != ':')
        return NULL;
    return request + length + 1 + strspn(request + length + 1, " ");
}

const char *answer_request(struct answer *out, const struct sandbox_view *view, const char *request)
{
    const char *fault = NULL, *rest = NULL;
    enum subject subject = SUBJECT_REQUEST;
    struct capability parsed;

    *out = (struct answer){ .effect = EFFECT_DENY };
    while (subject_names[subject] && !(rest = after(request, subject_names[subject])))
        subject++;
    if (rest && subject == SUBJECT_REQUEST) {
        fault = answer_http(out, view, rest);
    } else if (rest) {
        answer_subject(out, view->boundary.policy, subject, rest);
    } else if ((rest = after(request, "exec"))) {
        answer_program(out, view, rest);
    } else if (capability_parse(&parsed, request)) {
        fault = answer_capability(out, view, &parsed);
        capability_free(&parsed);
    } else {
        fault = "is not namespace:action:scope";
    }
    if (view->boundary.containment == CONTAIN_NOTHING) {
        answer_free(out);
        answer_with(out, EFFECT_ALLOW, "danger-full-access confines nothing");
    }
    if (out->effect == EFFECT_ALLOW) {
        text_cut(&out->fix, 0);
        free(out->missing);
        out->missing = NULL;
    }
    return fault;
}

void answer_free(struct answer *answer)
{
    text_free(&answer->reason);
    text_free(&answer->note);
    text_free(&answer->fix);
    free(answer->missing);
    *answer = (struct answer){ 0 };
}
