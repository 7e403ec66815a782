#include "init/explain/answer.h"

#include <stdlib.h>

#include "policy/decide.h"
#include "policy/kinds.h"

void answer_with(struct answer *answer, enum effect effect, const char *format, ...)
{
    va_list args;

    answer->effect = effect;
    text_cut(&answer->reason, 0);
    text_cut(&answer->fix, 0);
    free(answer->missing);
    answer->missing = NULL;
    va_start(args, format);
    text_vprintf(&answer->reason, format, args);
    va_end(args);
}

void answer_note(struct answer *answer, const char *format, ...)
{
    va_list args;

    text_puts(&answer->note, answer->note.length ? "; " : "");
    va_start(args, format);
    text_vprintf(&answer->note, format, args);
    va_end(args);
}

void answer_granted(struct answer *answer, const struct capability *grant)
{
    answer->grant = grant;
    answer->rule = NULL;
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

void write_allow_flag(struct text *out, const char *capability)
{
    const char *quote = made_of(capability, LOWERCASE UPPERCASE DIGITS "_-+@./:") ? "" : "'";

    text_printf(out, "--allow %s", quote);
    for (const char *c = capability; *c; c++)
        text_printf(out, *c == '\'' ? "'\\%c'" : "%c", *c);
    text_puts(out, quote);
}

void answer_missing(struct answer *answer, const struct sandbox_view *view, const char *capability)
{
    const struct boundary *boundary = &view->boundary;
    struct capability parsed;
    bool declarable =
        boundary->containment == CONTAIN_BY_POLICY && !streq(boundary->policy->source, "--allow");

    if (capability_parse(&parsed, capability)) {
        declarable &= !parsed.right.path || path_is_declarable(parsed.right.path);
        capability_free(&parsed);
    }
    answer->missing = xstrdup(capability);
    if (declarable) {
        text_printf(&answer->fix, "add %s to capabilities in berth.yml", capability);
    } else {
        text_puts(&answer->fix, "pass ");
        write_allow_flag(&answer->fix, capability);
    }
}

void answer_relying_on(struct answer *answer, const struct sandbox_view *view,
                       enum guarantee guarantee)
{
    struct standing standing = guarantee_standing(&view->boundary, guarantee);

    if (standing.held_by)
        return;
    if (!view->runs_anyway) {
        answer_note(answer, "this cannot be enforced here, so nothing runs without --best-effort");
        return;
    }
    answer->is_unenforced = true;
    answer_with(answer, EFFECT_ALLOW, "the policy denies it, but that is not enforced here: %s",
                standing.loss);
}

static void answer_subject(struct answer *answer, const struct policy *policy, enum subject subject,
                           const char *text)
{
    answer_with(answer, EFFECT_ALLOW, "no sandbox rule matches it");
    answer_by_rule(answer, decide_subject(policy, subject, text).rule);
    if (subject == SUBJECT_EXEC_COMMAND)
        answer_note(answer,
                    "exec_command rules bind only agent-init --exec, not what the app starts");
}

void answer_declared(struct answer *answer, const struct sandbox_view *view, const char *request)
{
    const struct capability *grant = policy_find_match(view->boundary.policy, request);

    if (grant && !grant->void_scope) {
        answer_granted(answer, grant);
    } else {
        answer_with(answer, EFFECT_DENY, "no capability grants it");
        answer_missing(answer, view, request);
    }
}

/* The folder that set-up made for the caller is what lets it in, whether declared or implied. */
bool view_may_call(const struct sandbox_view *view, const char *app)
{
    AUTO_FREE char *folder = path_of_peer(app, view->boundary.policy->name);
    AUTO_FREE char *real = walk_resolve(folder);

    return boundary_find(&view->boundary, real, ACCESS_SOCKET);
}

static void answer_invoke(struct answer *answer, const struct sandbox_view *view,
                          const struct capability *request)
{
    bool may_call = view_may_call(view, request->scope);

    answer_declared(answer, view, request->text);
    if (!answer->grant && may_call) {
        answer_with(answer, EFFECT_ALLOW, "%s is the governor, which every governed app may call",
                    request->scope);
    } else if (answer->grant && !may_call && view->is_live) {
        answer_with(answer, EFFECT_DENY,
                    "it is declared, but no other app named %s is in this container",
                    request->scope);
        text_puts(&answer->fix, "add that app to BERTH_APPS");
    } else if (answer->grant && !may_call) {
        answer_note(answer, "only where %s runs in the same container", request->scope);
    }
}

static const char *answer_capability(struct answer *answer, const struct sandbox_view *view,
                                     const struct capability *request)
{
    switch (request->right.mechanism) {
    case MECHANISM_READ:
    case MECHANISM_WRITE:
        answer_path(answer, view, *request->right.path ? request->right.path : "/",
                    request->right.mechanism == MECHANISM_READ ? ACCESS_READ : ACCESS_WRITE);
        return NULL;
    case MECHANISM_HOST:
        return answer_host(answer, view, request->scope);
    case MECHANISM_CONNECT:
    case MECHANISM_BIND:
    case MECHANISM_LOOPBACK:
    case MECHANISM_RANGE:
        return answer_network(answer, view, request);
    case MECHANISM_GITHUB:
        if (request->void_scope)
            return "is neither github:read: nor github:write:";
        answer_github(answer, view, request->text);
        return NULL;
    case MECHANISM_APP_SOCKET:
        if (request->void_scope)
            return "does not name one app";
        answer_invoke(answer, view, request);
        return NULL;
    default:
        if (!request->kind->fixed &&
            (starts_with(request->text, "filesystem:") || starts_with(request->text, "network:")))
            return "has an unknown action";
        answer_declared(answer, view, request->text);
        if (!capability_right(request, MECHANISM_WRITE))
            answer_note(
                answer,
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
    enum subject subject = SUBJECT_HOST;
    struct capability parsed;

    *out = (struct answer){ .effect = EFFECT_DENY };
    while (subject_names[subject] && !(rest = after(request, subject_names[subject])))
        subject++;
    if (rest && subject == SUBJECT_HOST) {
        fault = answer_host(out, view, rest);
    } else if (rest && subject == SUBJECT_REQUEST) {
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
