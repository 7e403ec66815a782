/* The daemons of the services file. They are the operator's own, and run unconfined. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/audit/log.h"
#include "init/audit/refuse.h"
#include "init/confine/mounts.h"
#include "init/supervisor/services.h"
#include "init/supervisor/supervisor.h"
#include "init/system/env.h"
#include "init/system/sockets.h"
#include "policy/secrets.h"

#define POLL_MICROSECONDS 5000

static bool find_user(const char *user, uid_t *uid, gid_t *gid)
{
    const struct passwd *entry = getpwnam(user);

    if (!entry)
        return parse_user(user, uid, gid) || (streq(user, "root") && parse_user("0", uid, gid));
    *uid = entry->pw_uid;
    *gid = entry->pw_gid;
    return true;
}

/* A secret only if the entry asks for it, and the policy of the app that called for the daemon. */
static void build_environment(const struct plan *plan, const struct daemon *daemon,
                              struct strings *env)
{
    for (size_t i = 0; i < plan->env.count; i++) {
        const char *entry = plan->env.items[i];
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

        if (!name_looks_secret(name) || strings_has(&daemon->env, name))
            strings_add(env, entry);
    }
    for (size_t i = plan->app_count; daemon->when && i-- > 0;) {
        const char *path = env_get(&plan->apps[i].env, "BERTH_CAPABILITY_POLICY");

        if (path && policy_declares(plan->apps[i].boundary.policy, daemon->when))
            env_set(env, "BERTH_CAPABILITY_POLICY", "%s", path);
    }
    env_set(env, "PWD", "/");
}

static void become_daemon(const struct kept *kept)
{
    const struct daemon *daemon = kept->daemon;
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct strings env = { 0 };
    uid_t uid = geteuid();
    gid_t gid = getegid();

    /* stdin and stdout are the app's. So may the working folder be, and code is loaded from there.
     */
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        setsid() < 0 || chdir("/") < 0 || (daemon->user && !find_user(daemon->user, &uid, &gid)))
        return;
    if (uid != geteuid()) {
        struct identity identity = identity_new(uid, gid);

        identity_join(&identity, supervisor.plan->shared_gid);
        if ((errno = -identity_assume(&identity)))
            return;
    }
    build_environment(supervisor.plan, daemon, &env);
    environ = env.items;
    signals_reset();
    execvp(daemon->command.items[0], daemon->command.items);
}

/* A socket file may be left from an earlier boot, so someone has to be listening on it. */
static bool is_ready(const struct daemon *daemon)
{
    if (daemon->readiness == READY_SOCKET) {
        AUTO_CLOSE int fd = unix_connect(daemon->ready_path, SOCK_STREAM | SOCK_NONBLOCK);

        return fd >= 0 || fd == -EAGAIN || fd == -EPROTOTYPE;
    }
    if (daemon->readiness == READY_MOUNT)
        return is_mount_point(daemon->ready_path);
    return daemon->readiness == READY_AT_ONCE || access(daemon->ready_path, F_OK) == 0;
}

static void await_ready(struct kept *kept)
{
    const struct daemon *daemon = kept->daemon;
    int status;

    for (double waited = 0; !is_ready(daemon); waited += POLL_MICROSECONDS / 1e6) {
        pid_t pid = kept->pid;

        if (pid && waitpid(pid, &status, WNOHANG) == pid) {
            if (status != 0)
                refuse("see its output above",
                       "the service %s exited with status %d before it was ready", daemon->name,
                       exit_code_of(status));
            services_on_exit(pid, status);
        }
        if (waited >= daemon->ready_timeout)
            refuse("see its output above, or raise ready.timeout",
                   "the service %s was not ready at %s within %s", daemon->name, daemon->ready_path,
                   format_duration(daemon->ready_timeout));
        supervisor_check_interrupt();
        usleep(POLL_MICROSECONDS);
    }
}

void daemons_start(const struct plan *plan)
{
    for (size_t i = 0; i < plan->daemons.count; i++) {
        const struct daemon *daemon = &plan->daemons.items[i];
        uid_t uid = geteuid();
        gid_t gid;

        if (daemon->user && !find_user(daemon->user, &uid, &gid))
            refuse("add the user to the image, or give a number",
                   "the service %s is to run as the unknown user %s", daemon->name, daemon->user);
        if (uid != geteuid() && !plan->privileged)
            refuse("start the container as root, or remove user:",
                   "the service %s cannot be run as %s", daemon->name, daemon->user);

        struct kept *kept = services_add(daemon->name, daemon->restart, become_daemon);
        kept->daemon = daemon;
        services_launch(kept);
        await_ready(kept);
        log_info("started the service %s", daemon->name);
    }
}
