#include "init/explain/answer.h"

#include "init/explain/answer_network.h"
#include "init/explain/answer_paths.h"
#include "policy/decide.h"
#include "policy/kinds.h"

static const char *answer_subject(struct answer *answer, const struct sandbox_view *view,
                                  enum subject subject, const char *text)
{
    if (subject == SUBJECT_HOST)
        return answer_host(answer, view, text);
    if (subject == SUBJECT_REQUEST)
        return answer_http(answer, view, text);
    answer_with(answer, EFFECT_ALLOW, "no sandbox rule matches it");
    answer_by_rule(answer, decide_subject(view->boundary.policy, subject, text).rule);
    AUTO_FREE char *question = xformat("%s: %s", subject_names[subject], text);
    answer_if_approved(answer, view, question);
    if (subject == SUBJECT_EXEC_COMMAND)
        answer_note(answer,
                    "exec_command rules bind only agent-init --exec, not what the app starts");
    return NULL;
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
    case MECHANISM_DEBUG:
    case MECHANISM_IPC:
        if (request->void_scope)
            return "takes only the scope *";
        answer_declared(answer, view, request->text);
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

static const char *dispatch(struct answer *out, const struct sandbox_view *view,
                            const char *request)
{
    const char *program = after(request, "exec");
    struct capability parsed;

    for (enum subject subject = 0; subject_names[subject]; subject++) {
        const char *rest = after(request, subject_names[subject]);

        if (rest)
            return answer_subject(out, view, subject, rest);
    }
    if (program) {
        answer_program(out, view, program);
        return NULL;
    }
    if (!capability_parse(&parsed, request))
        return "is not namespace:action:scope";
    const char *fault = answer_capability(out, view, &parsed);
    capability_free(&parsed);
    return fault;
}

const char *answer_request(struct answer *out, const struct sandbox_view *view, const char *request)
{
    *out = (struct answer){ .effect = EFFECT_DENY };
    const char *fault = dispatch(out, view, request);

    if (view->boundary.containment == CONTAIN_NOTHING) {
        answer_free(out);
        answer_with(out, EFFECT_ALLOW, "danger-full-access confines nothing");
    }
    return fault;
}
