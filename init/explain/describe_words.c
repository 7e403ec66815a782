#include "init/explain/describe_words.h"

#include <unistd.h>

#include "init/explain/describe_limits.h"
#include "init/explain/sentence.h"
#include "policy/decide.h"
#include "policy/util/file.h"

#define BY(name) (1u << MECHANISM_##name)

static const char *separator(size_t index, size_t count)
{
    return index == 0 ? "" : index + 1 < count ? ", " : " and ";
}

/* "a, b and c". Empties the list. */
static void add_list(struct text *out, struct strings *items)
{
    strings_sort_unique(items);
    for (size_t i = 0; i < items->count; i++)
        text_printf(out, "%s%s", separator(i, items->count), items->items[i]);
    strings_free(items);
}

/* Adds nothing if the list is empty. */
static void add_sentence(struct text *out, const char *lead, struct strings *items, const char *end)
{
    if (items->count == 0)
        return;
    say(out, "%s ", lead);
    add_list(out, items);
    text_puts(out, end);
}

/* A limit that nothing holds is put as a wish, and say_gaps() tells why. */
static const char *may(const struct sandbox_view *view, enum guarantee guarantee)
{
    return guarantee_holds(&view->boundary, guarantee) ? "may" : "should";
}

static void list_paths(struct strings *out, const struct boundary *boundary, enum access access)
{
    for (const struct grant *grant = boundary->grants;
         grant < boundary->grants + boundary->grant_count; grant++) {
        AUTO_FREE char *parent = path_parent(grant->real);
        bool is_covered = !streq(grant->real, "/") && streq(grant->real, grant->path) &&
                          boundary_find(boundary, parent, access);

        if ((grant->access & (access | ACCESS_SHARED_MEMORY | ACCESS_PRIVATE)) && !is_covered)
            strings_add(out, grant->path);
    }
}

static bool has_effect(const struct sandbox_view *view, const struct capability *capability)
{
    switch (capability->right.mechanism) {
    case MECHANISM_RANGE:
        return policy_needs_broker(view->boundary.policy);
    case MECHANISM_LOOPBACK:
        return view->boundary.network != NETWORK_OPEN;
    case MECHANISM_APP_SOCKET:
        return !view->is_live || view_may_call(view, capability->scope);
    default:
        return true;
    }
}

/* The sentence of each kind that uses one of these mechanisms, which are a bit each. */
static void say_kinds(struct text *out, const struct sandbox_view *view, unsigned mechanisms)
{
    const struct policy *policy = view->boundary.policy;
    AUTO_STRINGS struct strings said = { 0 };

    EACH_CAPABILITY (first, policy) {
        const struct kind *kind = first->kind;
        AUTO_STRINGS struct strings scopes = { 0 };

        if (!(mechanisms & 1u << kind->mechanism) || !kind->lead || strings_has(&said, kind->lead))
            continue;
        strings_add(&said, kind->lead);
        EACH_CAPABILITY (c, policy)
            if (c->kind->lead && streq(c->kind->lead, kind->lead) && !c->void_scope &&
                has_effect(view, c))
                strings_add(&scopes, kind->mechanism == MECHANISM_GITHUB ? c->text : c->scope);
        if (kind->mechanism == MECHANISM_APP_SOCKET && !view->is_live)
            add_sentence(out, kind->lead, &scopes, ", if in the same container.");
        else if (kind->end)
            add_sentence(out, kind->lead, &scopes, kind->end);
        else if (scopes.count)
            say(out, "%s", kind->lead);
    }
}

static void add_ports(struct text *out, const struct ports *ports)
{
    text_puts(out, ports->count == 1 ? "TCP port " : "TCP ports ");
    for (size_t i = 0; i < ports->count; i++)
        text_printf(out, "%s%u", separator(i, ports->count), ports->items[i]);
}

static void say_who(struct text *out, const struct sandbox_view *view)
{
    const struct boundary *boundary = &view->boundary;

    if (boundary->containment == CONTAIN_BY_POLICY)
        text_printf(out, "You are running in a sandbox, as the app \"%s\"", boundary->policy->name);
    else
        text_printf(out, "You are running in a sandbox, under %s containment",
                    containment_names[boundary->containment]);
    text_printf(out, " (uid %u, in %s).", boundary->identity.uid, boundary->folder);
}

/* A set has dozens of names, and most are not there. */
static void say_protected(struct text *out, const struct protection *protection)
{
    struct strings paths = { 0 };
    bool has_more = false;

    for (size_t i = 0; i < protection->rule_count; i++) {
        const struct path_rule *rule = &protection->rules[i];

        if (rule->is_from_set && access(rule->path, F_OK) < 0)
            has_more = true;
        else
            strings_add(&paths, rule->path);
    }
    const char *lead = paths.count ? "You cannot make the other files that are protected for"
                                   : "You cannot make the files that are protected for";
    add_sentence(out, "You cannot change, move or make", &paths, ".");
    if (!has_more)
        return;
    strings_add_all(&paths, &protection->sets);
    add_sentence(out, lead, &paths, ", which --describe --json lists.");
}

static void say_writes(struct text *out, const struct sandbox_view *view)
{
    AUTO_FREE char *lead = xformat("You %s write only to", may(view, GUARANTEE_WRITES));
    struct strings paths = { 0 };

    list_paths(&paths, &view->boundary, ACCESS_WRITE);
    if (view->boundary.containment != CONTAIN_BY_POLICY && !view->is_live)
        strings_add(&paths, "a private temporary folder ($TMPDIR)");
    add_sentence(out, lead, &paths, ", where file permissions allow.");
    say_protected(out, &view->boundary.protection);
}

static void say_reads(struct text *out, const struct sandbox_view *view)
{
    const struct boundary *boundary = &view->boundary;
    struct strings paths = { 0 };
    bool by_siblings = false;

    if (boundary_limits_reads(boundary)) {
        list_paths(&paths, boundary, ACCESS_READ);
        if (!view->is_live)
            strings_add(&paths, "the files that agent-init makes for you");
        say(out, "You %s read only ", may(view, GUARANTEE_READS));
        add_list(out, &paths);
    } else {
        say(out, "You may read any file that its permissions allow");
    }
    for (size_t i = 0; i < boundary->hidden_count; i++) {
        if (hiding_holds(boundary->hidden[i].how))
            strings_add(&paths, boundary->hidden[i].path);
        by_siblings |= boundary->hidden[i].how == HIDDEN_BY_SIBLING_RULES;
    }
    text_puts(out, paths.count ? ", except the contents of " : "");
    add_list(out, &paths);
    text_puts(out, ".");
    if (by_siblings)
        say(out, "What others add later beside a hidden path, or above it, may be unreadable too.");
}

static void say_network(struct text *out, const struct sandbox_view *view)
{
    const struct boundary *boundary = &view->boundary;
    enum guarantee guarantee = network_guarantee(boundary);

    if (boundary->network == NETWORK_OPEN) {
        say(out, "You may connect to any host and listen on any port.");
    } else if (boundary->network == NETWORK_PORTS) {
        say(out, "You %s connect only to ", may(view, guarantee));
        add_ports(out, &boundary->policy->connect_ports);
        text_puts(out, ", on any host, and to port 53 for DNS.");
        if (boundary->broker_port)
            say(out, "The proxy is on port %u, which is open on any host too.",
                boundary->broker_port);
    } else if (!guarantee_holds(boundary, guarantee)) {
        say(out, "You should not connect to other machines directly.");
    } else if (policy_needs_broker(boundary->policy) && boundary->direct) {
        say(out, "You can look up and reach only the hosts below, over TCP, directly or through "
                 "the proxy in $HTTPS_PROXY.");
    } else if (policy_needs_broker(boundary->policy)) {
        say(out, "Direct connections to other machines fail, and so do DNS queries: use the proxy "
                 "in $HTTPS_PROXY.");
        if (boundary->direct_fault)
            say(out, "Direct connections are not available here, because %s.",
                boundary->direct_fault);
    } else {
        say(out, "You cannot connect to other machines.");
    }
    say_kinds(out, view, BY(HOST));
    say_kinds(out, view, BY(GITHUB));
    say_kinds(out, view, BY(RANGE));
    if (boundary->policy->asks)
        say(out, "A connection to another host waits while the operator is asked; if it times out, "
                 "try again later.");
    if (boundary->network != NETWORK_OPEN && boundary->bind_ports.count) {
        say(out, "You may listen on ");
        add_ports(out, &boundary->bind_ports);
        text_puts(out, ".");
    }
    say_kinds(out, view, BY(LOOPBACK));
    if (boundary_denies_unix_sockets(boundary))
        say(out, "You cannot connect to Unix sockets of other programs, unless their very path is "
                 "granted.");
}

static void say_programs(struct text *out, const struct sandbox_view *view)
{
    const struct policy *policy = view->boundary.policy;
    const struct sandbox *sandbox = &policy->sandbox;
    AUTO_FREE char *lead = xformat("You %s start only", may(view, GUARANTEE_PROGRAMS));
    AUTO_FREE char *ttl = format_duration(sandbox->ttl);
    struct strings programs = { 0 };

    if (sandbox->limits_exec && sandbox->exec.count == 0)
        say(out, "You %s start no program.", may(view, GUARANTEE_PROGRAMS));
    else if (!sandbox->limits_exec && !sandbox->forbids_subprocess)
        say(out, "You may run any program that you can read; it gets the same limits.");
    strings_add_all(&programs, &sandbox->exec);
    add_sentence(
        out, lead, &programs,
        ", with any interpreter needed; this is a guard rail, since the loader can run any "
        "readable file.");
    if (sandbox->forbids_subprocess)
        say(out, "You may start threads, but no new processes.");
    if (sandbox->ttl > 0)
        say(out, "The app is stopped %s after it starts.", ttl);
    say_kinds(out, view, ~(BY(HOST) | BY(GITHUB) | BY(RANGE) | BY(LOOPBACK)));
}

static void say_limits(struct text *out, const struct sandbox_view *view)
{
    describe_limits(out, &view->boundary);
}

static void say_credentials(struct text *out, const struct sandbox_view *view)
{
    const struct sandbox *sandbox = &view->boundary.policy->sandbox;

    for (const struct credential *c = sandbox->credentials;
         c < sandbox->credentials + sandbox->credential_count; c++) {
        AUTO_FREE char *lead = xformat("$%s holds a stand-in, which works only %s to", c->name,
                                       credential_is_signing_key(c) ? "for signing HTTPS requests"
                                                                    : "in HTTPS request headers");
        struct strings hosts = { 0 };

        strings_add_all(&hosts, &c->scopes);
        add_sentence(out, lead, &hosts, ".");
    }
    if (view->boundary.containment != CONTAIN_BY_POLICY)
        say(out, "Variables that look like secrets are removed, except those named with --env.");
}

static void say_rules(struct text *out, const struct sandbox_view *view)
{
    static const char *const effects[] = {
        [EFFECT_ALLOW] = "allow", [EFFECT_ASK] = "ask the operator about", [EFFECT_DENY] = "deny"
    };
    const struct sandbox *sandbox = &view->boundary.policy->sandbox;
    bool judges_commands = false;

    for (const struct rule *rule = sandbox->rules; rule < sandbox->rules + sandbox->rule_count;
         rule++) {
        text_printf(out, "%s%s %s \"%s\"",
                    out->length ? "; " : "These rules apply too, and the last match wins: ",
                    effects[rule->effect], subject_names[rule->subject], rule->pattern);
        if (rule->message)
            text_printf(out, " (%s)", rule->message);
        judges_commands |= rule->subject == SUBJECT_EXEC_COMMAND;
    }
    text_puts(out, out->length ? "." : "");
    if (judges_commands)
        say(out, "exec_command rules bind only agent-init --exec, not what the app starts itself.");
}

static void say_gaps(struct text *out, const struct sandbox_view *view)
{
    const struct boundary *boundary = &view->boundary;
    AUTO_STRINGS struct strings gaps = { 0 };
    bool would_refuse = false;

    for (enum guarantee guarantee = 0; guarantee < GUARANTEE_COUNT; guarantee++) {
        struct standing standing = guarantee_standing(boundary, guarantee);

        if (standing.applies && !standing.held_by) {
            strings_add(&gaps, standing.loss);
            would_refuse |= standing.is_declared && !view->runs_anyway;
        }
    }
    for (size_t i = 0; i < boundary->hidden_count; i++)
        if (boundary->hidden[i].how == HIDDEN_ABSENT)
            strings_adopt(
                &gaps, xformat("%s did not exist, so it is not hidden", boundary->hidden[i].path));
    if (boundary->network == NETWORK_PORTS)
        strings_add(&gaps, "listen() without bind() opens a port that the kernel picks");
    if (network_is_direct(boundary->network) && policy_needs_broker(boundary->policy))
        strings_add(&gaps, "host, request and GitHub rules can be bypassed by connecting directly");
    describe_limit_gaps(&gaps, boundary);
    if (gaps.count == 0)
        return;
    text_puts(out, "Not enforced here: ");
    strings_join(out, &gaps, "; ");
    text_puts(out,
              would_refuse ? ". Without --best-effort, agent-init would refuse to run this." : ".");
}

void describe_in_words(struct strings *out, const struct sandbox_view *view)
{
    static void (*const parts[])(struct text *, const struct sandbox_view *) = {
        say_who,    say_writes,      say_reads, say_network, say_programs,
        say_limits, say_credentials, say_rules, say_gaps,
    };

    if (view->boundary.containment == CONTAIN_NOTHING) {
        struct text line = { 0 };

        say(&line, "You are not confined at all (danger-full-access): you may write, read, reach "
                   "and run whatever your user can.");
        say_limits(&line, view);
        strings_adopt(out, text_take(&line));
        return;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        AUTO_TEXT struct text line = { 0 };

        parts[i](&line, view);
        if (line.length)
            strings_add(out, line.data);
    }
}
