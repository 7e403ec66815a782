#include "policy/sandbox.h"

#include <stdlib.h>

#include "policy/net/target.h"
#include "policy/protect_sets.h"
#include "policy/util/file.h"
#include "policy/util/schema.h"

const char *const effect_names[] = {
    [EFFECT_ALLOW] = "allow", [EFFECT_ASK] = "ask", [EFFECT_DENY] = "deny", NULL
};
const char *const subject_names[] = { [SUBJECT_HOST] = "host",
                                      [SUBJECT_REQUEST] = "request",
                                      [SUBJECT_EXEC_COMMAND] = "exec_command",
                                      [SUBJECT_PUBLISH] = "publish",
                                      [SUBJECT_SUBSCRIBE] = "subscribe",
                                      NULL };

static const char *protected_path_fault(const char *path)
{
    AUTO_FREE char *plain = xstrdup(path);

    for (char *star = (char *)path_leaf(plain); (star = strchr(star, '*'));)
        *star = 'x';
    if (strchr(plain, '*'))
        return "is a pattern before its last segment";
    return streq(path, "/") ? "is everything" : path_fault(plain);
}

static const char *set_fault(const char *name)
{
    return protect_set_find(name) ? NULL : "is not a set";
}

static const char *program_fault(const char *program)
{
    if (!*program || strchr(program, '*'))
        return "is empty or a pattern";
    return strchr(program, '/') ? path_fault(program) : NULL;
}

static const char *host_fault(const char *scope)
{
    struct host_pattern pattern;
    const char *fault = host_pattern_parse(&pattern, scope);

    free(pattern.glob);
    return fault;
}

static const char *parse_request_pattern(struct rule *rule)
{
    const char *pattern = streq(rule->pattern, "*") ? "* *" : rule->pattern;
    size_t method_length = strcspn(pattern, " ");
    const char *place = pattern + method_length + strspn(pattern + method_length, " ");
    const char *path = strchrnul(place, '/');
    AUTO_FREE char *host = xstrndup(place, (size_t)(path - place));
    struct text normal = { 0 };

    rule->method = xstrndup(pattern, method_length);
    if (!made_of(rule->method, UPPERCASE "*-") || !*place)
        return "does not start with an upper-case method or *, and a space";
    if (strstr(place, "://"))
        return "has a scheme";
    const char *fault = host_pattern_parse(&rule->host, host);
    if (!fault && !target_normalise(&normal, *path ? path : "/*", TARGET_CANONICAL))
        fault = "has a path that no request can have";
    rule->path = text_take(&normal);
    return fault;
}

static void read_subject(struct rule *rule, const struct node *node, struct diags *diags)
{
    static const char *const examples[] = { [SUBJECT_HOST] = "*.example.com",
                                            [SUBJECT_REQUEST] = "DELETE api.example.com/*",
                                            [SUBJECT_EXEC_COMMAND] = "git push*",
                                            [SUBJECT_PUBLISH] = "admin.*",
                                            [SUBJECT_SUBSCRIBE] = "admin.*" };
    const char *fault = NULL;

    if (!expect_type(node, NODE_STRING, diags))
        return;
    rule->pattern = xstrdup(node->text);
    if (rule->subject == SUBJECT_HOST)
        fault = host_pattern_parse(&rule->host, rule->pattern);
    else if (rule->subject == SUBJECT_REQUEST)
        fault = parse_request_pattern(rule);
    if (fault || !*rule->pattern) {
        node_error(diags, node, "\"%s\" %s", node->text, fault ? fault : "is empty");
        diag_fix(diags, "write it like \"%s\"", examples[rule->subject]);
    }
    if (rule->effect == EFFECT_ASK && subject_is_topic(rule->subject)) {
        node_error(diags, node, "ask applies only to host, request and exec_command");
        diag_fix(diags, "use allow or deny");
    }
}

static void read_rule(struct rule *rule, const struct node *node, struct diags *diags)
{
    static const char *const keys[] = { "effect",       "message", "host",      "request",
                                        "exec_command", "publish", "subscribe", NULL };
    const struct node *message = node_get(node, "message"), *subject = NULL;
    int effect =
        expect_word(require_key(node, "effect", "effect: deny", diags), effect_names, diags);
    unsigned subjects = 0;

    reject_unknown_keys(node, keys, diags);
    rule->line = node->line;
    rule->effect = effect < 0 ? EFFECT_DENY : (enum effect)effect;
    if (expect_type(message, NODE_STRING, diags))
        rule->message = xstrdup(message->text);
    for (unsigned i = 0; subject_names[i]; i++) {
        if (node_get(node, subject_names[i])) {
            subject = node_get(node, subject_names[i]);
            rule->subject = i;
            subjects++;
        }
    }
    if (subjects == 1) {
        read_subject(rule, subject, diags);
    } else {
        node_error(diags, node, "a rule needs exactly one subject, and this has %u", subjects);
        diag_fix(diags, "give it one of host, request, exec_command, publish or subscribe");
    }
}

static void read_credential(struct credential *credential, const struct node *node,
                            struct diags *diags)
{
    credential->name = xstrdup(node->key);
    credential->line = node->line;
    if (!is_variable_name(node->key)) {
        node_error(diags, node, "is not the name of a variable");
        diag_fix(diags, "use letters, digits and _, and no digit first");
    }
    if (node->type == NODE_LIST && node->count == 0) {
        node_error(diags, node, "names no host");
        diag_fix(diags, "list the hosts that may receive it, like [api.example.com]");
    }
    expect_strings(node, &credential->scopes, host_fault, "write a host like api.example.com",
                   diags);
    strings_sort_unique(&credential->scopes);
    credential->hosts = xalloc(credential->scopes.count * sizeof(*credential->hosts));
    for (size_t i = 0; i < credential->scopes.count; i++)
        host_pattern_parse(&credential->hosts[i], credential->scopes.items[i]);
}

static int compare_credentials(const void *a, const void *b)
{
    return strcmp(((const struct credential *)a)->name, ((const struct credential *)b)->name);
}

void sandbox_read(struct sandbox *out, const struct node *block, struct diags *diags)
{
    static const char *const keys[] = { "hide",       "readonly",   "protect", "exec",
                                        "subprocess", "proxy_only", "ttl",     "credentials",
                                        "rules",      NULL };
    const struct node *subprocess = node_get(block, "subprocess");
    const struct node *credentials = node_get(block, "credentials");
    const struct node *rules = node_get(block, "rules");

    if (!expect_type(block, NODE_MAP, diags))
        return;
    reject_unknown_keys(block, keys, diags);
    warn_of_slips(block, diags);
    out->present = true;
    expect_strings(node_get(block, "hide"), &out->hide, protected_path_fault,
                   "give the full path of one file or folder, like /workspace/.env", diags);
    strings_sort_unique(&out->hide);
    expect_strings(node_get(block, "readonly"), &out->readonly, protected_path_fault,
                   "give the full path of one file or folder, like /workspace/Makefile", diags);
    strings_sort_unique(&out->readonly);
    expect_strings(node_get(block, "protect"), &out->protect, set_fault, "choose git, tools or env",
                   diags);
    strings_sort_unique(&out->protect);
    out->limits_exec = node_get(block, "exec");
    expect_strings(node_get(block, "exec"), &out->exec, program_fault,
                   "give a name on PATH or a full path, like python3 or /usr/bin/git", diags);
    strings_sort_unique(&out->exec);
    out->forbids_subprocess = subprocess && !expect_true(subprocess, diags);
    out->proxy_only = expect_true(node_get(block, "proxy_only"), diags);
    expect_duration(node_get(block, "ttl"), &out->ttl, diags);

    if (expect_type(credentials, NODE_MAP, diags) && credentials->count > 0) {
        for (size_t i = 0; i < credentials->count; i++)
            read_credential(APPEND(out->credentials, out->credential_count), credentials->items[i],
                            diags);
        qsort(out->credentials, out->credential_count, sizeof(*out->credentials),
              compare_credentials);
    }
    if (expect_entries(rules, diags))
        for (size_t i = 0; i < rules->count; i++)
            if (expect_type(rules->items[i], NODE_MAP, diags))
                read_rule(APPEND(out->rules, out->rule_count), rules->items[i], diags);
}

void rule_explain(struct text *out, const struct rule *rule)
{
    if (!rule->pattern) {
        text_puts(out, "not granted");
        return;
    }
    text_printf(out, "denied by the sandbox rule {effect: %s, %s: \"%s\"}",
                effect_names[rule->effect], subject_names[rule->subject], rule->pattern);
    if (rule->message)
        text_printf(out, ": %s", rule->message);
}

static void write_rule(struct json *json, const struct rule *rule)
{
    json_open_map(json, NULL);
    json_string(json, "effect", effect_names[rule->effect]);
    json_string(json, subject_names[rule->subject], rule->pattern);
    if (rule->message)
        json_string(json, "message", rule->message);
    json_close(json);
}

void sandbox_write(struct json *json, const char *key, const struct sandbox *sandbox)
{
    json_open_map(json, key);
    if (sandbox->hide.count)
        json_strings(json, "hide", &sandbox->hide);
    if (sandbox->readonly.count)
        json_strings(json, "readonly", &sandbox->readonly);
    if (sandbox->protect.count)
        json_strings(json, "protect", &sandbox->protect);
    if (sandbox->limits_exec)
        json_strings(json, "exec", &sandbox->exec);
    if (sandbox->forbids_subprocess)
        json_bool(json, "subprocess", false);
    if (sandbox->proxy_only)
        json_bool(json, "proxy_only", true);
    if (sandbox->ttl > 0) {
        AUTO_FREE char *ttl = format_duration(sandbox->ttl);

        json_string(json, "ttl", ttl);
    }
    if (sandbox->credential_count) {
        json_open_map(json, "credentials");
        for (size_t i = 0; i < sandbox->credential_count; i++)
            json_strings(json, sandbox->credentials[i].name, &sandbox->credentials[i].scopes);
        json_close(json);
    }
    if (sandbox->rule_count) {
        json_open_list(json, "rules");
        for (size_t i = 0; i < sandbox->rule_count; i++)
            write_rule(json, &sandbox->rules[i]);
        json_close(json);
    }
    json_close(json);
}

void sandbox_free(struct sandbox *sandbox)
{
    strings_free(&sandbox->hide);
    strings_free(&sandbox->readonly);
    strings_free(&sandbox->protect);
    strings_free(&sandbox->exec);
    for (size_t i = 0; i < sandbox->credential_count; i++) {
        struct credential *credential = &sandbox->credentials[i];

        for (size_t j = 0; j < credential->scopes.count; j++)
            free(credential->hosts[j].glob);
        free(credential->hosts);
        free(credential->name);
        strings_free(&credential->scopes);
    }
    free(sandbox->credentials);
    for (size_t i = 0; i < sandbox->rule_count; i++) {
        struct rule *rule = &sandbox->rules[i];

        free(rule->pattern);
        free(rule->message);
        free(rule->method);
        free(rule->host.glob);
        free(rule->path);
    }
    free(sandbox->rules);
}
