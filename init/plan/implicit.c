#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/hide.h"
#include "init/confine/programs.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/plan/plan.h"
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

static void grant_reads(const struct plan *plan, struct app *app, const struct strings *env)
{
    static const char *const system[] = { "/bin", "/sbin", "/lib64" };
    const char *python_path = env_get(env, "PYTHONPATH"),
               *server = env_get(env, "BERTH_HTTP_RPC_APP");
    struct boundary *boundary = &app->boundary;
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
    grant_read(boundary, env_get(env, "BERTH_CAPABILITY_POLICY"), "its policy");
    grant_read(boundary, env_get(env, "BERTH_APP_ENTRY"), "BERTH_APP_ENTRY");
    if (plan->egress.ca_certificate) {
        grant_read(boundary, env_get(env, "SSL_CERT_FILE"), "the broker's CA");
        grant_read(boundary, env_get(env, "NODE_EXTRA_CA_CERTS"), "the broker's CA");
    }
    if (env_get(env, "BERTH_HTTP_RPC_PORT") && (!server || streq(server, app->name))) {
        grant_read(boundary, env_get(env, "BERTH_HTTP_RPC_TLS_CERT"),
                   "the HTTP bridge's certificate");
        grant_read(boundary, env_get(env, "BERTH_HTTP_RPC_TLS_KEY"), "the HTTP bridge's key");
    }
}

static void grant_socket(struct boundary *boundary, const char *path, const char *usual,
                         const char *reason)
{
    AUTO_FREE char *absolute = path_absolute(path ? path : usual);

    boundary_grant(boundary, absolute, ACCESS_SOCKET, reason);
}

static void grant_sockets(const struct plan *plan, struct app *app)
{
    struct boundary *boundary = &app->boundary;

    if (plan->bus_socket)
        grant_socket(boundary, plan->bus_socket, NULL, "the context bus");
    grant_socket(boundary, env_get(&plan->env, "BERTH_SEMANTIC_FS_SOCKET"),
                 "/tmp/berth-semantic-fs.sock", "semantic-fs");
    EACH_CAPABILITY (capability, boundary->policy) {
        const struct right *right = capability_right(capability, MECHANISM_SOCKET);

        if (right)
            grant_socket(boundary,
                         streq(right->path, MESH_SOCKET) ? env_get(&plan->env, "BERTH_MESH_SOCKET")
                                                         : NULL,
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
            AUTO_FREE char *peers =
                xformat(RUN_FOLDER "/%s/peers/%s", plan->apps[i].name, app->name);

            grant_socket(boundary, peers, NULL, "calling another app");
        }
    }
}

static void hide_credential_stores(struct boundary *boundary, const char *home)
{
    static const char *const stores[] = {
        ".ssh",       ".aws",   ".gnupg", ".kube",   ".docker/config.json",
        ".config/gh", ".netrc", ".npmrc", ".pypirc", ".git-credentials",
    };

    for (size_t i = 0; home && home[0] == '/' && i < COUNT_OF(stores); i++) {
        AUTO_FREE char *path = path_join(home, stores[i]);

        hide_plan(boundary, path, HIDE_CREDENTIALS);
    }
}

/* A uid need not have one, but a failed search must not pass for that. */
static const struct passwd *find_account(uid_t uid)
{
    errno = 0;
    const struct passwd *user = getpwuid(uid);

    if (!user && (errno == ENOMEM || errno == EMFILE || errno == ENFILE || errno == EIO))
        must_succeed(-errno, "find the home folder");
    return user;
}

static void hide_all(const struct plan *plan, struct boundary *boundary)
{
    const struct strings *lists[] = { &boundary->policy->sandbox.hide, &plan->settings->hide };

    if (boundary->containment != CONTAIN_BY_POLICY) {
        const char *home = env_get(&plan->env, "HOME");
        const struct passwd *user = find_account(boundary->identity.uid);

        hide_credential_stores(boundary, home);
        if (user && (!home || !streq(home, user->pw_dir)))
            hide_credential_stores(boundary, user->pw_dir);

        /* Reading one of the user's other terminals takes what is typed there. */
        if (hide_is_free(boundary, "/dev/pts"))
            hide_plan(boundary, "/dev/pts", HIDE_ASKED);
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (size_t j = 0; j < lists[i]->count; j++) {
            AUTO_FREE char *path = path_absolute(lists[i]->items[j]);

            hide_plan(boundary, path, HIDE_ASKED);
        }
    }
}

void plan_implicit(const struct plan *plan, struct app *app)
{
    const struct strings *env = app->env.count ? &app->env : &plan->env;
    struct boundary *boundary = &app->boundary;

    if (boundary->containment == CONTAIN_NOTHING)
        return;
    for (size_t i = 0; i < boundary->grant_count; i++)
        boundary->grants[i].was_absent = access(boundary->grants[i].real, F_OK) < 0;
    boundary_grant(boundary, "/dev/tty", ACCESS_WRITE, "its terminal");
    if (boundary->containment == CONTAIN_BY_POLICY) {
        boundary_grant(boundary, "/dev/shm", ACCESS_SHARED_MEMORY, "shared memory");
        grant_sockets(plan, app);
    } else if (app->scratch) {
        boundary_grant(boundary, app->scratch, ACCESS_WRITE, "its private temporary folder");
    }
    if (boundary_limits_reads(boundary))
        grant_reads(plan, app, env);
    program_grant_listed(boundary, env_get(env, "PATH"));
    hide_all(plan, boundary);
}
