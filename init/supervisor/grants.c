#include "init/supervisor/grants.h"

#include <stdlib.h>

#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/readable.h"
#include "init/supervisor/approvals.h"
#include "init/supervisor/files.h"
#include "init/supervisor/helpers.h"
#include "init/supervisor/watchers.h"
#include "policy/kinds.h"

#define CHANGES_MAX 4096
#define RETRY_AFTER 1.0

/* It grants nothing, and keeps GitHub behind the route table when its last scope has gone. */
#define GITHUB_GUARD "github:none:*"

struct change {
    size_t app;
    struct capability capability;
    bool revokes; /* one that the app was booted with */
    ev_timer expiry;
};

static struct ev_loop *timers;
static const struct runtime *running;
static struct change **changes;
static size_t change_count;

void grants_open(struct ev_loop *loop, const struct runtime *runtime)
{
    timers = loop;
    running = runtime;
}

static const struct policy *booted_policy(size_t app)
{
    return running->plan->apps[app].boundary.policy;
}

static struct change *find(size_t app, const char *text)
{
    for (size_t i = 0; i < change_count; i++)
        if (changes[i]->app == app && streq(changes[i]->capability.text, text))
            return changes[i];
    return NULL;
}

/* The app's policy becomes the booted one with the changes. It borrows all but its list. */
static void rebuild(size_t app)
{
    static struct capability github_guard;
    const struct policy *booted = booted_policy(app);
    struct policy **live = &running->instances[app].boundary.policy;

    if (*live == booted)
        *live = xalloc(sizeof(**live));
    struct policy *policy = *live;
    free(policy->capabilities);
    *policy = *booted;
    policy->capabilities = NULL;
    policy->capability_count = 0;
    EACH_CAPABILITY (capability, booted)
        if (!find(app, capability->text))
            *APPEND(policy->capabilities, policy->capability_count) = *capability;
    for (size_t i = 0; i < change_count; i++)
        if (changes[i]->app == app && !changes[i]->revokes)
            *APPEND(policy->capabilities, policy->capability_count) = changes[i]->capability;
    if (policy_guards_github(booted) && !policy_guards_github(policy) &&
        (github_guard.text || capability_parse(&github_guard, GITHUB_GUARD)))
        *APPEND(policy->capabilities, policy->capability_count) = github_guard;
}

/* Adds the change to the list, or takes it off. */
static void toggle(struct change *change)
{
    size_t i = 0;

    while (i < change_count && changes[i] != change)
        i++;
    if (i == change_count) {
        *APPEND(changes, change_count) = change;
    } else {
        change_count--;
        memmove(&changes[i], &changes[i + 1], (change_count - i) * sizeof(struct change *));
    }
    rebuild(change->app);
}

static void change_free(struct change *change)
{
    ev_timer_stop(timers, &change->expiry);
    capability_free(&change->capability);
    free(change);
}

static bool commit(struct change *change, struct text *refusal)
{
    toggle(change);
    int r = helpers_update_broker(running, NULL);
    if (r < 0) {
        toggle(change);
        text_printf(refusal, "cannot tell the broker, so nothing has changed: %s", strerror(-r));
        return false;
    }
    files_update_boundary(&running->instances[change->app]);
    return true;
}

static void record(const char *name, const char *word, size_t app, const char *text, double seconds)
{
    struct event event;
    struct json *json = audit_begin(&event, name, booted_policy(app)->name);

    json_string(json, "capability", text);
    if (seconds > 0)
        json_number(json, "milliseconds", (int64_t)(seconds * 1000));
    readable_start_over();
    event.is_exempt = true;
    audit_end(&event);
    watchers_tell(WATCH_CHANGED, booted_policy(app)->name, 0, "%s %s", word, text);
}

static void on_expiry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    struct change *change = watcher->data;
    AUTO_TEXT struct text refusal = { 0 };

    (void)events;
    if (!commit(change, &refusal)) {
        log_warning(NULL, "%s has run out: %s", change->capability.text, refusal.data);
        ev_timer_set(watcher, RETRY_AFTER, 0);
        ev_timer_start(loop, watcher);
        return;
    }
    approvals_forget(change->app, change->capability.text);
    record("capability_expired", "expired", change->app, change->capability.text, 0);
    change_free(change);
}

/* NULL, or why the broker cannot change this for the app. */
static const char *fixed_because(size_t app, const struct capability *capability)
{
    if (!capability_can_change(capability))
        return "only hosts, private ranges and GitHub scopes can change, and the kernel fixed the "
               "rest at the start";
    if (!policy_needs_broker(booted_policy(app)))
        return "the app started with no way to the broker, and the kernel has fixed its network "
               "class (--ask gives it one)";
    if (capability->right.mechanism == MECHANISM_GITHUB &&
        !policy_guards_github(booted_policy(app)))
        return "the app started with no github: capability, so its requests there are not judged";
    return NULL;
}

/* Returns NULL, having said why, unless it is a capability that can change. */
static struct change *change_new(size_t app, const char *text, bool revokes, struct text *refusal)
{
    struct change *change = xalloc(sizeof(*change));
    const char *reason = NULL;

    *change = (struct change){ .app = app, .revokes = revokes, .expiry.data = change };
    ev_init(&change->expiry, on_expiry);
    if (!capability_parse(&change->capability, text)) {
        text_printf(refusal, "\"%s\" is not a capability like network:host:example.com", text);
        free(change);
        return NULL;
    }
    change->capability.from_operator = change->capability.is_live = true;
    if ((reason = fixed_because(app, &change->capability)))
        text_printf(refusal,
                    "cannot change %s: %s; %s \"- %s\" under capabilities: in %s, and restart",
                    text, reason, revokes ? "remove" : "add", text, MANIFEST_FILE);
    else if (change->capability.void_scope)
        text_printf(refusal, "%s grants nothing; agent-init --check-policy --allow '%s' says why",
                    text, text);
    else if (change_count == CHANGES_MAX)
        text_printf(refusal, "there are %d changes already; revoke some", CHANGES_MAX);
    else
        return change;
    change_free(change);
    return NULL;
}

/* Makes a new change, or undoes the opposite one. */
static bool apply(size_t app, const char *text, bool revokes, struct text *refusal)
{
    struct change *opposite = find(app, text);
    struct change *change = opposite ? opposite : change_new(app, text, revokes, refusal);
    bool is_done = change && commit(change, refusal);
    bool is_listed = opposite ? !is_done : is_done;

    if (change && !is_listed)
        change_free(change);
    return is_done;
}

static bool is_held(size_t app, const char *text)
{
    const struct change *change = find(app, text);

    return change ? !change->revokes : policy_has(booted_policy(app), text);
}

/* Such a rule still binds, and only the broker can tell which questions are its. */
static bool asks_by_rule(const struct policy *policy)
{
    for (size_t i = 0; i < policy->sandbox.rule_count; i++)
        if (policy->sandbox.rules[i].subject == SUBJECT_HOST &&
            policy->sandbox.rules[i].effect == EFFECT_ASK)
            return true;
    return false;
}

bool grants_add(size_t app, const char *capability, double seconds, struct text *refusal)
{
    if (seconds > 0 && policy_has(booted_policy(app), capability)) {
        text_printf(refusal, "the app was booted with %s, so --for cannot limit it", capability);
        return false;
    }
    if (!is_held(app, capability) && !apply(app, capability, false, refusal))
        return false;

    struct change *change = find(app, capability);
    if (change)
        ev_timer_stop(timers, &change->expiry);
    if (change && seconds > 0) {
        ev_timer_set(&change->expiry, seconds, 0);
        ev_timer_start(timers, &change->expiry);
    }
    record("capability_granted", "granted", app, capability, seconds);
    if (!asks_by_rule(booted_policy(app)))
        approvals_close_covered(app, capability);
    return true;
}

bool grants_revoke(size_t app, const char *capability, struct text *refusal)
{
    bool was_held = is_held(app, capability);
    if (was_held && !apply(app, capability, true, refusal))
        return false;
    if (!approvals_forget(app, capability) && !was_held) {
        text_printf(refusal, "\"%s\" has no capability spelled %s; --describe --json lists them",
                    booted_policy(app)->name, capability);
        return false;
    }
    record("capability_revoked", "revoked", app, capability, 0);
    return true;
}

void grants_write(struct json *json, const char *key)
{
    json_open_list(json, key);
    for (size_t i = 0; i < change_count; i++) {
        struct change *change = changes[i];

        json_open_map(json, NULL);
        json_string(json, "app", booted_policy(change->app)->name);
        json_string(json, "change", change->revokes ? "revoked" : "granted");
        json_string(json, "capability", change->capability.text);
        if (ev_is_active(&change->expiry))
            json_number(json, "secondsLeft", (int64_t)ev_timer_remaining(timers, &change->expiry));
        json_close(json);
    }
    json_close(json);
}
