#include "init/plan/implicit.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/confine/hide.h"
#include "init/confine/programs.h"
#include "init/confine/protect.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/plan/stores.h"
#include "policy/util/file.h"

static void grant_read(struct boundary *boundary, const char *path, const char *reason)
{
    if (!path)
        return;
    AUTO_FREE char *absolute = path_join(boundary->folder, path);
    AUTO_FREE char *real = walk_resolve(absolute);
    if (!streq(real, "/") && !boundary_find(boundary, real, ACCESS_READ))
        boundary_grant(boundary, absolute, ACCESS_READ, reason);
}

static void grant_reads(const struct plan *plan, struct instance *instance)
{
    static const char *const system[] = { "/bin", "/sbin", "/lib64" };
    const struct app *app = instance->app;
    const struct strings *env = &instance->env;
    const char *python_path = env_get(env, "PYTHONPATH");
    struct berth berth = berth_read(env);
    struct boundary *boundary = &instance->boundary;
    AUTO_STRINGS struct strings modules = { 0 };

    for (size_t i = 0; i < COUNT_OF(system); i++)
        grant_read(boundary, system[i], "system programs and libraries");
    if (app->program)
        program_grant_reads(boundary, app->program, env_get(env, "PATH"));
    strings_split(&modules, python_path ? python_path : "", ":");
    for (size_t i = 0; i < modules.count; i++)
        grant_read(boundary, modules.items[i], "PYTHONPATH");
    grant_read(boundary, "/etc/resolv.conf", "the resolver's configuration");
    grant_read(boundary, app->manifest_path, "its manifest");
    grant_read(boundary, berth.policy, "its policy");
    grant_read(boundary, berth.app_entry, "BERTH_APP_ENTRY");
    if (plan->ca_certificate) {
        grant_read(boundary, env_get(env, "SSL_CERT_FILE"), "the broker's CA");
        grant_read(boundary, env_get(env, "NODE_EXTRA_CA_CERTS"), "the broker's CA");
    }
    if (berth.http_rpc_port && (!berth.http_rpc_app || streq(berth.http_rpc_app, app->name))) {
        grant_read(boundary, berth.http_rpc_certificate, "the HTTP bridge's certificate");
        grant_read(boundary, berth.http_rpc_key, "the HTTP bridge's key");
    }
}

static void grant_socket(struct boundary *boundary, const char *path, const char *usual,
                         const char *reason)
{
    AUTO_FREE char *absolute = path_absolute(path ? path : usual);

    boundary_grant(boundary, absolute, ACCESS_SOCKET, reason);
}

static void grant_sockets(const struct plan *plan, const struct app *app, struct boundary *boundary)
{

    if (plan->bus_socket)
        grant_socket(boundary, plan->bus_socket, NULL, "the context bus");
    grant_socket(boundary, plan->berth.semantic_fs_socket, SEMANTIC_FS_SOCKET, "semantic-fs");
    EACH_CAPABILITY (capability, boundary->policy) {
        const struct right *right = capability_right(capability, MECHANISM_SOCKET);

        if (right)
            grant_socket(boundary, streq(right->path, MESH_SOCKET) ? plan->berth.mesh_socket : NULL,
                         right->path, right->purpose);
    }
    for (size_t i = 0; i < plan->daemons.count; i++) {
        const struct daemon *daemon = &plan->daemons.items[i];

        if (daemon->readiness == READY_SOCKET &&
            (!daemon->when || policy_declares(boundary->policy, daemon->when)))
            grant_socket(boundary, daemon->ready_path, NULL, "a service's socket");
    }
    for (size_t i = 0; i < plan->app_count; i++) {
        if (plan_may_call(plan, app, &plan->apps[i])) {
            AUTO_FREE char *peers = path_of_peer(plan->apps[i].name, app->name);

            grant_socket(boundary, peers, NULL, "calling another app");
        }
    }
}

static void hide_usual(const struct plan *plan, struct boundary *boundary)
{
    if (boundary->containment == CONTAIN_BY_POLICY)
        return;
    stores_hide(plan, boundary);

    /* Reading one of the user's other terminals takes what is typed there. */
    if (hide_is_free(boundary, "/dev/pts"))
        hide_plan(boundary, "/dev/pts", HIDE_ASKED);
}

static void add_absolute(struct strings *out, const char *path)
{
    if (path)
        strings_adopt(out, path_absolute(path));
}

static void protect_all(const struct plan *plan, struct instance *instance)
{
    const struct sandbox *sandbox = &instance->boundary.policy->sandbox;
    const struct settings *settings = plan->settings;
    AUTO_STRINGS struct strings readonly = { 0 }, hide = { 0 }, sets = { 0 }, own_files = { 0 };

    strings_add_all(&readonly, &sandbox->readonly);
    for (size_t i = 0; i < settings->readonly.count; i++)
        add_absolute(&readonly, settings->readonly.items[i]);
    strings_add_all(&hide, &sandbox->hide);
    for (size_t i = 0; i < settings->hide.count; i++)
        add_absolute(&hide, settings->hide.items[i]);
    strings_add_all(&sets, &sandbox->protect);
    strings_add_all(&sets, &settings->protect);
    if (settings->with_git)
        strings_add(&sets, "git");
    add_absolute(&own_files, instance->app->manifest_path);
    add_absolute(&own_files, instance->app->policy_path);
    protect_plan(&instance->boundary,
                 &(struct protect_request){ readonly, hide, sets, own_files, &plan->env });
}

static void grant_all(const struct plan *plan, struct instance *instance)
{
    const struct app *app = instance->app;
    struct boundary *boundary = &instance->boundary;

    for (size_t i = 0; i < boundary->grant_count; i++) {
        struct grant *grant = &boundary->grants[i];
        struct stat status;

        grant->was_absent = stat(grant->real, &status) < 0;
        grant->was_socket = !grant->was_absent && S_ISSOCK(status.st_mode);
    }
    boundary_grant(boundary, "/dev/tty", ACCESS_WRITE, "its terminal");
    if (boundary->containment == CONTAIN_BY_POLICY) {
        boundary_grant(boundary, "/dev/shm", ACCESS_SHARED_MEMORY, "shared memory");
        grant_sockets(plan, app, boundary);
    } else if (app->scratch) {
        boundary_grant(boundary, app->scratch, ACCESS_WRITE, "its private temporary folder");
    }
    if (boundary_limits_reads(boundary))
        grant_reads(plan, instance);
    program_grant_listed(boundary, env_get(&instance->env, "PATH"));
}

void implicit_grant(struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        refuse_for(instance->app->name);
        grant_all(runtime->plan, instance);
        hide_usual(runtime->plan, &instance->boundary);
        protect_all(runtime->plan, instance);
    }
}
