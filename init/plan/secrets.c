#include "init/plan/secrets.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/process.h"
#include "init/plan/stand_in.h"
#include "policy/git_helper.h"
#include "policy/secrets.h"
#include "policy/util/file.h"
#include "policy/util/mask.h"

struct secrets_file {
    char *real;
    const struct app *owner; /* NULL for the shared one */
    char *path;              /* as it was given: a link there may lead elsewhere later */
    ino_t inode;
    struct strings entries, names;
    const char *credential; /* the name of one that it holds, if any */
};

static void load(struct secrets *secrets, struct strings *env, const char *path,
                 const struct app *owner)
{
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_DIAGS struct diags diags = { 0 };
    struct text source = { 0 };
    AUTO_WALK struct walk walk;

    /* An app with no file of its own is normal. */
    if (walk_open(&walk, absolute, &(struct trust){ 0 }) == -ENOENT && owner)
        return;
    walk_refuse_link(&walk, "the secrets file", path);

    struct secrets_file *file = APPEND(secrets->files, secrets->file_count);
    *file = (struct secrets_file){ .real = xstrdup(walk.real),
                                   .path = xstrdup(absolute),
                                   .owner = owner };
    struct stat status;
    file->inode = fstat(walk.fd, &status) == 0 ? status.st_ino : 0;
    if (file_read_source(path, &source, &diags))
        secrets_parse(&source, &file->entries, &diags);
    text_wipe(&source);
    refuse_on_errors(&diags);
    env_put_all(env, &file->entries);
    for (size_t i = 0; i < file->entries.count; i++)
        strings_adopt(&file->names,
                      xstrndup(file->entries.items[i], strcspn(file->entries.items[i], "=")));
}

void plan_shared_secrets(struct plan *plan)
{
    const char *given = berth_read(&plan->env).secrets_file;
    AUTO_FREE char *path = given ? xstrdup(given) : NULL;

    if (path)
        load(plan->secrets, &plan->env, path, NULL);
}

static struct app_credentials *credentials_of(const struct plan *plan, const struct app *app)
{
    return &plan->secrets->credentials[app - plan->apps];
}

static void add_swaps(struct mask *mask, const struct app_credentials *credentials)
{
    for (size_t i = 0; i < credentials->values.count; i++)
        mask_add(mask, credentials->values.items[i], credentials->stand_ins.items[i]);
}

/* A value may sit in other variables too, and in those of other apps. All are sought at once, since
 * one may hold another. Where apps share one, `owner` (or NULL) gets its own stand-in. */
static void replace_everywhere(const struct plan *plan, struct strings *env,
                               const struct app *owner)
{
    CLEANUP(mask_free) struct mask mask = { 0 };

    if (owner)
        add_swaps(&mask, credentials_of(plan, owner));
    EACH_APP (app, plan)
        add_swaps(&mask, credentials_of(plan, app));
    for (size_t i = 0; i < env->count && mask.values.count; i++) {
        char *value = strchr(env->items[i], '=') + 1;

        mask_whole(&mask, value, strlen(value));
    }
}

/* Apps may share a value, and one value may hold another, so each variable gets its own stand-in
 * before any value is searched for. */
static void swap_own_credentials(struct app *app, struct app_credentials *credentials)
{
    const struct sandbox *sandbox = &app->boundary.policy->sandbox;

    for (size_t i = 0; i < sandbox->credential_count; i++) {
        const char *name = sandbox->credentials[i].name, *value = env_get(&app->env, name);
        const char *fault = value ? credential_fault(value) : NULL;

        refuse_for(app->name);
        if (!value)
            refuse(xformat("set it with docker run -e %s, or in a secrets file", name),
                   "sandbox.credentials names %s, which has no value", name);
        if (fault)
            refuse("check the value, or take it out of sandbox.credentials", "the value of %s %s",
                   name, fault);
        strings_add(&credentials->values, value);
        strings_adopt(&credentials->stand_ins, stand_in_for(value));
        env_set(&app->env, name, "%s", credentials->stand_ins.items[i]);
    }
}

static void hide_credential(const struct plan *plan, const char *value, const char *name)
{
    struct secrets_file *files = plan->secrets->files;

    for (size_t i = 0; i < plan->settings->command.count; i++)
        if (strstr(plan->settings->command.items[i], value))
            refuse("pass it only in the environment", "the command line holds the value of %s",
                   name);
    for (size_t i = 0; i < plan->settings->set_env.count; i++)
        if (strstr(plan->settings->set_env.items[i], value))
            refuse("pass it only in the environment", "--env holds the value of %s", name);
    for (size_t i = 0; i < plan->secrets->file_count; i++)
        for (size_t j = 0; j < files[i].entries.count; j++)
            if (strstr(files[i].entries.items[j], value))
                files[i].credential = name;
    env_wipe_original(value);
}

static void offer_stand_ins_to_git(struct app *app)
{
    AUTO_FREE char *settings = git_helper_settings(&app->boundary.policy->sandbox,
                                                   env_get(&app->env, GIT_HELPER_VARIABLE));

    if (settings)
        env_set(&app->env, GIT_HELPER_VARIABLE, "%s", settings);
}

void plan_stand_ins(struct plan *plan)
{
    struct secrets *secrets = plan->secrets;
    size_t count = plan->remote_broker ? 0 : plan->app_count;

    for (size_t i = 0; i < count; i++)
        swap_own_credentials(&plan->apps[i], &secrets->credentials[i]);
    for (size_t i = 0; i < count; i++) {
        const struct sandbox *sandbox = &plan->apps[i].boundary.policy->sandbox;

        for (size_t j = 0; j < sandbox->credential_count; j++)
            hide_credential(plan, secrets->credentials[i].values.items[j],
                            sandbox->credentials[j].name);
        replace_everywhere(plan, &plan->apps[i].env, &plan->apps[i]);
    }
    replace_everywhere(plan, &plan->env, NULL);
    for (size_t i = 0; i < plan->app_count; i++)
        offer_stand_ins_to_git(&plan->apps[i]);
    for (size_t i = 0; i < secrets->file_count; i++)
        strings_wipe(&secrets->files[i].entries);
}

void plan_app_secrets(struct plan *plan)
{
    const char *folder = plan->berth.app_secrets;

    for (struct app *app = plan->apps; app < plan->apps + plan->app_count; app++) {
        AUTO_FREE char *path = folder ? xformat("%s/secrets.%s.env", folder, app->name) : NULL;

        strings_add_all(&app->env, &plan->env);

        /* Anyone may ask for an explanation. */
        if (path && (!plan->is_dry || access(path, R_OK) == 0))
            load(plan->secrets, &app->env, path, app);
    }
}

static bool permits_reading(const struct identity *identity, const char *real)
{
    struct stat status;

    if (stat(real, &status) < 0)
        return false;
    AUTO_FREE char *folder = path_parent(real);
    return identity_may_reach(identity, folder, X_OK) &&
           (status.st_uid == identity->uid || identity_may(identity, real, &status, R_OK));
}

static bool could_read(const struct boundary *boundary, const char *real)
{
    return boundary_may_read(boundary, real) && permits_reading(&boundary->identity, real);
}

/* Kubernetes mounts a Secret read-only, and keeps each version in a new folder named ..DATE. */
static char *advise_on(const struct secrets_file *file, uid_t uid)
{
    AUTO_FREE char *folder = path_parent(file->real), *volume = path_parent(folder);

    if (starts_with(path_leaf(folder), ".."))
        return xformat("pass --hide %s, or give the value with secretKeyRef", volume);
    return xformat("chmod 600 it, with an owner other than uid %u, or pass --hide %s", uid,
                   file->real);
}

void secrets_check_files(const struct runtime *runtime)
{
    const struct secrets *secrets = runtime->plan->secrets;

    for (size_t i = 0; i < secrets->file_count; i++) {
        const struct secrets_file *file = &secrets->files[i];

        EACH_INSTANCE (instance, runtime) {
            const struct app *app = instance->app;
            bool foreign = file->owner && file->owner != app;

            if ((!file->credential && !foreign) || !could_read(&instance->boundary, file->real))
                continue;
            AUTO_FREE char *fix = advise_on(file, app->boundary.identity.uid);
            if (file->credential)
                refuse(fix, "\"%s\" could read the real value of %s in %s", app->name,
                       file->credential, file->real);
            log_warning(fix, "\"%s\" can read the secrets of \"%s\" in %s", app->name,
                        file->owner->name, file->real);
        }
    }
}

void secrets_forget(const struct plan *plan)
{
    for (size_t i = 0; i < plan->app_count; i++)
        strings_wipe(&plan->secrets->credentials[i].values);
    string_wipe(&plan->secrets->ca_key);
}

/* Permissions can have changed since the file was hidden, and a mount falls off a replaced file. */
static bool could_read_now(const struct boundary *boundary, const struct secrets_file *file,
                           const struct walk *walk)
{
    const struct hidden *hidden = boundary_find_hidden(boundary, walk->real);
    struct stat status;
    bool is_replaced = fstat(walk->fd, &status) < 0 || status.st_ino != file->inode;

    if (hidden &&
        (hidden->how == HIDDEN_BY_PERMISSIONS || (hidden->how == HIDDEN_BY_PRIVATE_MOUNT &&
                                                  is_replaced && streq(hidden->path, walk->real))))
        return permits_reading(&boundary->identity, walk->real);
    return could_read(boundary, walk->real);
}

static void read_again(struct reload *reload, const struct runtime *runtime,
                       const struct secrets_file *file)
{
    CLEANUP(strings_wipe) struct strings entries = { 0 };
    CLEANUP(text_wipe) struct text source = { 0 };
    AUTO_DIAGS struct diags diags = { 0 };
    AUTO_WALK struct walk walk;

    int r = walk_open(&walk, file->path, &(struct trust){ 0 });
    if (walk.link) {
        text_printf(&reload->refusal, "%s goes through the link %s, which an app could have left",
                    file->path, walk.link);
        return;
    }

    /* The apps are running, so the name may already lead to another file than the one walked to. */
    if (r < 0 || (r = file_read(fd_name(walk.fd).text, FILE_SIZE_MAX, &source)) < 0) {
        text_printf(&reload->refusal, "cannot read %s: %s", file->path, strerror(-r));
        return;
    }
    diags.file = walk.real;
    if (source_check(&source, &diags))
        secrets_parse(&source, &entries, &diags);
    for (size_t i = 0; i < diags.count && !reload->refusal.length; i++)
        if (diags.items[i].is_error)
            diag_format(&reload->refusal, &diags.items[i]);
    EACH_INSTANCE (instance, runtime) {
        if (!file->owner || file->owner == instance->app)
            env_put_all(&reload->entries[instance - runtime->instances], &entries);
        if (could_read_now(&instance->boundary, file, &walk))
            strings_add_all(&reload->readable, &entries);
    }
}

static bool occurs_in(const struct strings *list, const char *value)
{
    for (size_t i = 0; i < list->count; i++)
        if (strstr(list->items[i], value))
            return true;
    return false;
}

/* NULL, or how an app could know the value. */
static const char *exposure(const struct reload *reload, const struct runtime *runtime,
                            const char *value)
{
    if (runtime->plan->kind != RUN_BOOT)
        return NULL;
    if (occurs_in(&reload->readable, value))
        return "is in a secrets file that an app could read; treat it as exposed";
    EACH_INSTANCE (instance, runtime)
        if (occurs_in(&instance->env, value) || occurs_in(&instance->app->command, value))
            return "has been in an app's variables or command since the start; use a new one";
    return NULL;
}

static bool came_from_file(const struct secrets *secrets, const struct app *app, const char *name)
{
    for (size_t i = 0; i < secrets->file_count; i++)
        if ((!secrets->files[i].owner || secrets->files[i].owner == app) &&
            strings_has(&secrets->files[i].names, name))
            return true;
    return false;
}

static void check_values(struct reload *reload, const struct runtime *runtime,
                         const struct app *app)
{
    const struct plan *plan = runtime->plan;
    const struct sandbox *sandbox = &app->boundary.policy->sandbox;

    for (size_t i = 0; i < sandbox->credential_count && !reload->refusal.length; i++) {
        const char *name = sandbox->credentials[i].name;
        const char *value = env_get(&reload->entries[app - plan->apps], name);
        const char *fault = value ? credential_fault(value) : NULL;

        if (value && !fault)
            fault = exposure(reload, runtime, value);
        if (!value && came_from_file(plan->secrets, app, name))
            fault = "is no longer in the secrets files";
        if (fault)
            text_printf(&reload->refusal, "the value of %s %s", name, fault);
    }
}

bool secrets_reload(struct reload *reload, const struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

    if (plan->secrets->file_count == 0)
        text_puts(&reload->refusal,
                  "no secrets file was read at the start; see BERTH_SECRETS_FILE");
    for (size_t i = 0; i < plan->secrets->file_count && !reload->refusal.length; i++)
        read_again(reload, runtime, &plan->secrets->files[i]);
    EACH_APP (app, plan)
        check_values(reload, runtime, app);
    return reload->refusal.length == 0;
}

void reload_free(struct reload *reload)
{
    for (size_t i = 0; i < APPS_MAX; i++)
        strings_wipe(&reload->entries[i]);
    strings_wipe(&reload->readable);
    strings_free(&reload->changed);
    text_free(&reload->refusal);
}
