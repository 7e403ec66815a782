#include "init/plan/containment.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/memory.h"
#include "init/plan/repository.h"
#include "policy/compile.h"
#include "policy/decide.h"
#include "policy/lint.h"
#include "policy/manifest.h"
#include "policy/redact.h"
#include "policy/util/file.h"

static void grant_repository(const struct plan *plan, struct boundary *boundary)
{
    CLEANUP(repository_free)
    struct repository found = repository_find(boundary->folder, env_get(&plan->env, "HOME"));

    if (!found.metadata || boundary_find(boundary, found.metadata, ACCESS_WRITE))
        return;
    if (!found.is_vouched)
        refuse("if you have moved it, run git worktree repair; otherwise look at that file",
               "--with git: %s/.git leads to %s, which is not your repository of that folder",
               found.tree, found.metadata);
    boundary_grant(boundary, found.metadata, ACCESS_WRITE, "--with git");
}

static void grant_agent(const struct plan *plan, struct app *app)
{
    const char *socket = env_get(&plan->env, "SSH_AUTH_SOCK");
    struct trust trust = boundary_trust(&app->boundary);
    struct stat status;

    if (!socket || socket[0] != '/')
        refuse("start ssh-agent, and add your key with ssh-add",
               "--with ssh-agent: SSH_AUTH_SOCK names no agent");
    AUTO_WALK struct walk walk;
    int r = walk_open(&walk, socket, &trust);
    walk_refuse_link(&walk, "SSH_AUTH_SOCK", socket);
    if (r < 0 || fstat(walk.fd, &status) < 0 || !S_ISSOCK(status.st_mode))
        refuse("start ssh-agent again", "--with ssh-agent: %s is not a socket", socket);
    boundary_grant(&app->boundary, walk.real, ACCESS_SOCKET, "--with ssh-agent");
    env_set(&app->env, "SSH_AUTH_SOCK", "%s", walk.real);
}

static void grant_cache(struct plan *plan, struct boundary *boundary)
{
    AUTO_FREE char *path = path_absolute(plan->settings->cache_path);

    boundary_grant(boundary, path, ACCESS_WRITE, NULL);

    /* It is checked like a grant of the policy's, but is no project. */
    struct grant *grant = &boundary->grants[boundary->grant_count - 1];
    grant->reason = xstrdup("--cache");
    plan->kept_cache = grant->real;
}

/* There is no operator to ask. */
static void check_command(const struct policy *policy, const struct strings *command)
{
    AUTO_TEXT struct text words = { 0 };

    strings_join(&words, command, " ");
    struct verdict verdict = decide_subject(policy, SUBJECT_EXEC_COMMAND, text_string(&words));
    if (verdict.effect != EFFECT_ALLOW)
        refuse(verdict.rule->message, "an exec_command rule of %s does not allow this command",
               policy->source);
}

static void plan_confined(struct plan *plan, struct app *app)
{
    const struct settings *settings = plan->settings;
    const struct sandbox *sandbox = &app->boundary.policy->sandbox;
    AUTO_STRINGS struct strings kept = { 0 };

    /* A credential stays, to be replaced by its stand-in. */
    strings_add_all(&kept, &settings->keep_env);
    for (size_t i = 0; i < sandbox->credential_count; i++)
        strings_add(&kept, sandbox->credentials[i].name);
    redact_environment(&app->env, &plan->env, &kept);
    if (settings->manifest_path)
        app->manifest_path = path_absolute(settings->manifest_path);
    if (!plan->is_dry)
        check_command(app->boundary.policy, &settings->command);
    if (settings->with_git)
        grant_repository(plan, &app->boundary);
    if (settings->cache_path)
        grant_cache(plan, &app->boundary);
    if (settings->with_agent)
        grant_agent(plan, app);
}

static struct policy *empty_policy(void)
{
    struct policy *policy = policy_new("--allow");

    policy->name = xstrdup("command");
    strings_add(&policy->write_paths, "/dev/null");
    return policy;
}

static bool declares_write(const struct policy *policy, const char *path)
{
    EACH_CAPABILITY (capability, policy) {
        const struct right *right = capability_right(capability, MECHANISM_WRITE);

        if (right && streq(right->path, path))
            return true;
    }
    return false;
}

static void drop_write_path(struct policy *policy, char *path)
{
    for (size_t i = policy->write_paths.count; i-- > 0;)
        if (streq(policy->write_paths.items[i], path) && !declares_write(policy, path))
            strings_remove(&policy->write_paths, i);
    free(path);
}

/* A command has its private folder in place of the two that a boot gives an app. */
static struct policy *read_manifest(const struct plan *plan, struct diags *diags)
{
    AUTO_TEXT struct text source = { 0 };

    if (!file_read_source(plan->settings->manifest_path, &source, diags))
        refuse_on_errors(diags);
    struct policy *policy = manifest_parse(&source, &plan->site, diags);
    if (diags->errors)
        refuse_on_errors(diags);
    drop_write_path(policy, path_of_scratch(policy->name));
    drop_write_path(policy, path_of_run(policy->name));
    if (policy_find(policy, MECHANISM_READ))
        log_warning("hide what must not be read, with sandbox.hide",
                    "%s: under --containment, filesystem:read does not confine reads",
                    plan->settings->manifest_path);
    return policy;
}

void plan_containment(struct plan *plan)
{
    const struct settings *settings = plan->settings;
    AUTO_FREE char *folder = path_absolute(".");
    AUTO_DIAGS struct diags diags = { 0 };
    bool has_manifest = settings->manifest_path && plan->kind == RUN_CONTAINED;
    struct policy *policy = has_manifest ? read_manifest(plan, &diags) : empty_policy();

    policy_allow(policy, &settings->allow, &plan->site, &diags);

    /* The machine is readable, so a read grant adds nothing, and no write grant lacks one. */
    strings_add_all(&policy->read_paths, &policy->write_paths);
    strings_sort_unique(&policy->read_paths);
    policy_lint(policy, &plan->site, &diags);
    strings_free(&policy->read_paths);
    refuse_on_errors(&diags);

    /* Learning watches the hosts that pass through the broker. Loopback is reached without it. */
    if (plan->kind == RUN_LEARN) {
        AUTO_STRINGS struct strings everything = { 0 };

        strings_split(&everything,
                      "network:host:*:* network:localhost:* "
                      "network:private:0.0.0.0/0 network:private:::/0",
                      " ");
        policy_allow(policy, &everything, &plan->site, &diags);
    }
    struct app *app = plan_add_app(
        plan, policy, plan->kind == RUN_LEARN ? CONTAIN_NOTHING : settings->containment,
        identity_current(), folder);
    plan->site.egress_port = plan->site.github_port = 0; /* Many commands can run at once. */
    boundary_plan_network(&app->boundary, &plan->site);
    if (plan->kind == RUN_CONTAINED)
        plan_confined(plan, app);
    else
        strings_add_all(&app->env, &plan->env);
}

void plan_private_folder(struct plan *plan)
{
    const char *base = env_get(&plan->env, "TMPDIR");
    AUTO_FREE char *real_base = walk_resolve(base && base[0] == '/' ? base : "/tmp");
    char name[] = INIT_NAME ".XXXXXXXXXX", *letters = strchr(name, 'X');

    must_succeed(random_letters(letters, strlen(letters)), "get random numbers");
    plan->private_folder = plan->apps->scratch = path_join(real_base, name);
    if (plan->kind == RUN_LEARN) /* The command may be an app, which expects a bus. */
        plan->bus_socket = path_join(plan->private_folder, "bus.sock");
}

void plan_exec(struct plan *plan, struct boundary boundary, struct strings env)
{
    struct app *app = APPEND(plan->apps, plan->app_count);
    const char *terminal = getenv("TERM");

    if (plan->settings->folder)
        boundary.folder = path_join(boundary.folder, plan->settings->folder);
    *app = (struct app){ .boundary = boundary, .name = boundary.policy->name, .env = env };
    env_set(&app->env, "PWD", "%s", boundary.folder);
    if (terminal && isatty(STDIN_FILENO))
        env_set(&app->env, "TERM", "%s", terminal);
    if (!network_is_direct(boundary.network) && !boundary.guard_fault && stdio_has_inet_socket())
        refuse("give it pipes",
               "stdin, stdout or stderr is a network socket, which can be aimed at another host");
}
