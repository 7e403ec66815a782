#include "init/explain/answer_builder.h"

#include <stdlib.h>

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
    if (!rule->pattern) {
        answer->grant = NULL;
        answer_with(answer, rule->effect, "no capability grants it, and the boot has --ask");
        return;
    }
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
    AUTO_FREE char *quoted = shell_quote(capability);

    text_printf(out, "--allow %s", quoted);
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

void answer_free(struct answer *answer)
{
    text_free(&answer->reason);
    text_free(&answer->note);
    text_free(&answer->fix);
    free(answer->missing);
    *answer = (struct answer){ 0 };
}

void answer_if_approved(struct answer *answer, const struct sandbox_view *view,
                        const char *question)
{
    if (answer->effect == EFFECT_ASK && strings_has(&view->approved, question))
        answer_with(answer, EFFECT_ALLOW, "the operator has approved it until the container stops");
}
