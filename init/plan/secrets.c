/* Secrets files, and stand-ins for the values that an app must never see. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/plan/plan.h"
#include "init/plan/stand_in.h"
#include "policy/secrets.h"
#include "policy/util/file.h"
#include "policy/util/mask.h"

struct secrets_file {
    char *real;
    const struct app *owner; /* NULL for the shared one */
    struct strings entries;
    const char *credential; /* the name of one that it holds, if any */
};

static struct secrets_file *files;
static size_t file_count;

static void load(struct strings *env, const char *path, const struct app *owner)
{
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_DIAGS struct diags diags = { 0 };
    struct text source = { 0 };
    AUTO_WALK struct walk walk;

    /* An app with no file of its own is normal. */
    if (walk_open(&walk, absolute, &(struct trust){ 0 }) == -ENOENT && owner)
        return;
    walk_refuse_link(&walk, "the secrets file", path);

    struct secrets_file *file = APPEND(files, file_count);
    *file = (struct secrets_file){ .real = xstrdup(walk.real), .owner = owner };
    if (file_read_source(path, &source, &diags))
        secrets_parse(&source, &file->entries, &diags);
    text_wipe(&source);
    refuse_on_errors(&diags);
    for (size_t i = 0; i < file->entries.count; i++)
        env_put(env, file->entries.items[i]);
}

void plan_shared_secrets(struct plan *plan)
{
    const char *given = env_get(&plan->env, "BERTH_SECRETS_FILE");
    AUTO_FREE char *path = given ? xstrdup(given) : NULL;

    if (path)
        load(&plan->env, path, NULL);
}

static void take_credential(struct swap *swap, const struct app *app, const char *name)
{
    const char *value = env_get(&app->env, name);
    const char *fault = value ? credential_fault(value) : NULL;

    refuse_for(app->name);
    if (!value)
        refuse(xformat("set it with docker run -e %s, or in a secrets file", name),
               "sandbox.credentials names %s, which has no value", name);
    if (fault)
        refuse("check the value, or take it out of sandbox.credentials", "the value of %s %s", name,
               fault);
    swap->value = xstrdup(value);
    swap->stand_in = stand_in_for(value);
}

static void add_swaps(struct mask *mask, const struct app *app)
{
    for (size_t i = 0; i < app->boundary.policy->sandbox.credential_count; i++)
        mask_add(mask, app->swaps[i].value, app->swaps[i].stand_in);
}

/* A value may sit in other variables too, and in those of other apps. All are sought at once, since
 * one may hold another. Where apps share one, `owner` (or NULL) gets its own stand-in. */
static void replace_everywhere(const struct plan *plan, struct strings *env,
                               const struct app *owner)
{
    CLEANUP(mask_free) struct mask mask = { 0 };

    if (owner)
        add_swaps(&mask, owner);
    EACH_APP (app, plan)
        add_swaps(&mask, app);
    for (size_t i = 0; i < env->count && mask.values.count; i++) {
        char *value = strchr(env->items[i], '=') + 1;

        mask_whole(&mask, value, strlen(value));
    }
}

/* Apps may share a value, and one value may hold another, so each variable gets its own stand-in
 * before any value is searched for. */
static void swap_own_credentials(struct app *app)
{
    const struct sandbox *sandbox = &app->boundary.policy->sandbox;

    for (size_t i = 0; i < sandbox->credential_count; i++) {
        const char *name = sandbox->credentials[i].name;

        take_credential(&app->swaps[i], app, name);
        env_set(&app->env, name, "%s", app->swaps[i].stand_in);
    }
}

static void hide_credential(const struct plan *plan, const struct swap *swap, const char *name)
{
    for (size_t i = 0; i < plan->settings->command.count; i++)
        if (strstr(plan->settings->command.items[i], swap->value))
            refuse("pass it only in the environment", "the command line holds the value of %s",
                   name);
    for (size_t i = 0; i < file_count; i++)
        for (size_t j = 0; j < files[i].entries.count; j++)
            if (strstr(files[i].entries.items[j], swap->value))
                files[i].credential = name;
    env_wipe_original(swap->value);
}

static void hide_credentials(struct plan *plan)
{
    for (struct app *app = plan->apps; app < plan->apps + plan->app_count; app++) {
        const struct sandbox *sandbox = &app->boundary.policy->sandbox;

        for (size_t i = 0; i < sandbox->credential_count; i++)
            hide_credential(plan, &app->swaps[i], sandbox->credentials[i].name);
        replace_everywhere(plan, &app->env, app);
    }
    replace_everywhere(plan, &plan->env, NULL);
}

void plan_secrets(struct plan *plan)
{
    const char *folder = env_get(&plan->env, "BERTH_APP_SECRETS_DIR");
    struct app *end = plan->apps + plan->app_count;

    for (struct app *app = plan->apps; app < end; app++) {
        AUTO_FREE char *path = folder ? xformat("%s/secrets.%s.env", folder, app->name) : NULL;

        strings_add_all(&app->env, &plan->env);
        if (path)
            load(&app->env, path, app);
        app->swaps = xalloc(app->boundary.policy->sandbox.credential_count * sizeof(*app->swaps));
        if (!plan->egress.remote)
            swap_own_credentials(app);
    }
    if (!plan->egress.remote)
        hide_credentials(plan);
    for (size_t i = 0; i < file_count; i++)
        strings_wipe(&files[i].entries);
}

static bool could_read(const struct app *app, const char *real)
{
    const struct identity *identity = &app->boundary.identity;
    struct stat status;

    if (!boundary_may_read(&app->boundary, real) || stat(real, &status) < 0)
        return false;
    AUTO_FREE char *folder = path_parent(real);
    return identity_may_reach(identity, folder, X_OK) &&
           (status.st_uid == identity->uid || identity_may(identity, real, &status, R_OK));
}

void plan_check_secret_files(const struct plan *plan)
{
    for (size_t i = 0; i < file_count; i++) {
        const struct secrets_file *file = &files[i];

        EACH_APP (app, plan) {
            bool foreign = file->owner && file->owner != app;

            if ((!file->credential && !foreign) || !could_read(app, file->real))
                continue;
            AUTO_FREE char *fix = xformat("chmod 600 it, with an owner other than uid %u, or pass "
                                          "--hide %s",
                                          app->boundary.identity.uid, file->real);
            if (file->credential)
                refuse(fix, "\"%s\" could read the real value of %s in %s", app->name,
                       file->credential, file->real);
            log_warning(fix, "\"%s\" can read the secrets of \"%s\" in %s", app->name,
                        file->owner->name, file->real);
        }
    }
}

static void wipe(char **secret)
{
    if (*secret)
        explicit_bzero(*secret, strlen(*secret));
    free(*secret);
    *secret = NULL;
}

void plan_forget_credentials(struct plan *plan)
{
    EACH_APP (app, plan)
        for (size_t i = 0; i < app->boundary.policy->sandbox.credential_count; i++)
            wipe(&app->swaps[i].value);
    wipe(&plan->egress.ca_key);
}
