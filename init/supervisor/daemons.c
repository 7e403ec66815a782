#include "init/supervisor/daemons.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/env.h"
#include "init/os/mount_table.h"
#include "init/os/sockets.h"
#include "init/plan/daemons.h"
#include "init/supervisor/services.h"
#include "init/supervisor/signals.h"
#include "policy/redact.h"

#define POLL_MICROSECONDS 5000

struct daemon_service {
    struct service service; /* first, so that become_daemon() can find the rest */
    const struct daemon *daemon;
    const struct runtime *runtime;
};

static bool find_user(const char *user, uid_t *uid, gid_t *gid)
{
    const struct passwd *entry = getpwnam(user);

    if (!entry)
        return parse_user(user, uid, gid) || (streq(user, "root") && parse_user("0", uid, gid));
    *uid = entry->pw_uid;
    *gid = entry->pw_gid;
    return true;
}

/* A secret only if the entry asks for it, and who the app is that called for the daemon. */
static void build_environment(const struct runtime *runtime, const struct daemon *daemon,
                              struct strings *env)
{
    const struct plan *plan = runtime->plan;
    const struct app *caller = plan_daemon_caller(plan, daemon);
    const struct passwd *user = getpwuid(geteuid());

    for (size_t i = 0; i < plan->env.count; i++) {
        const char *entry = plan->env.items[i];
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));

        if (!name_looks_secret(name) || strings_has(&daemon->env, name))
            strings_add(env, entry);
    }
    if (caller)
        berth_name_caller(env, &runtime->instances[caller - plan->apps].env);
    if (daemon->user)
        env_set(env, "HOME", "%s", user ? user->pw_dir : "/");
    env_set(env, "PWD", "/");
}

static void become_daemon(const struct service *service)
{
    const struct daemon_service *self = (const struct daemon_service *)service;
    const struct daemon *daemon = self->daemon;
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct strings env = { 0 };
    uid_t uid = geteuid();
    gid_t gid = getegid();

    /* stdin and stdout are the app's, and it may have left code in the working folder. */
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        setsid() < 0 || chdir("/") < 0 || (daemon->user && !find_user(daemon->user, &uid, &gid)))
        return;
    if (uid != geteuid()) {
        struct identity identity = identity_new(uid, gid);

        identity_join(&identity, self->runtime->plan->shared_gid);
        if ((errno = -identity_assume(&identity)))
            return;
    } else if (gid != getegid() && self->runtime->plan->privileged && setgid(gid) < 0) {
        return;
    }
    build_environment(self->runtime, daemon, &env);
    signals_reset();
    execve(daemon->command.items[0], daemon->command.items, env.items);
}

static double seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void)
{
    struct timespec time = { 0 };

    clock_gettime(CLOCK_MONOTONIC, &time);
    return seconds_of(time);
}

/* When the file last changed; 0 if there is none. */
static double file_stamp(const char *path)
{
    struct stat status;

    return path && stat(path, &status) == 0 ? seconds_of(status.st_ctim) : 0;
}

/* An earlier boot may have left the socket or the file. So someone has to be listening on the one,
 * and the other has to have changed, unless the daemon has finished its work. */
static bool is_ready(const struct service *service, const struct daemon *daemon, double old_stamp)
{

    if (daemon->readiness == READY_SOCKET) {
        AUTO_CLOSE int fd = unix_connect(daemon->ready_path, SOCK_STREAM | SOCK_NONBLOCK);

        return fd >= 0 || fd == -EAGAIN || fd == -EPROTOTYPE;
    }
    if (daemon->readiness == READY_FILE) {
        double stamp = file_stamp(daemon->ready_path);

        return stamp > 0 && (stamp != old_stamp || service->finished);
    }
    return daemon->readiness == READY_AT_ONCE ||
           must_succeed(is_mount_point(daemon->ready_path), "examine the mounts");
}

static void launch_and_await(struct service *service, const struct daemon *daemon)
{
    double old_stamp = file_stamp(daemon->ready_path), deadline = now() + daemon->ready_timeout;
    int status;

    for (services_launch(service); !is_ready(service, daemon, old_stamp);
         usleep(POLL_MICROSECONDS)) {
        pid_t pid = service->pid;

        if (pid && waitpid(pid, &status, WNOHANG) == pid) {
            if (status != 0)
                refuse("see its output above",
                       "the service %s exited with status %d before it was ready", daemon->name,
                       exit_code_of(status));
            services_on_exit(pid, status);
        } else if (now() >= deadline) {
            refuse("see its output above, or raise ready.timeout",
                   "the service %s was not ready at %s within %s", daemon->name, daemon->ready_path,
                   format_duration(daemon->ready_timeout));
        }
        signals_check_interrupt();
    }
}

void daemons_start(const struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;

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

        struct daemon_service *self = xalloc(sizeof(*self));
        *self = (struct daemon_service){
            .service = { .name = daemon->name,
                         .restart = daemon->restart,
                         .become = become_daemon },
            .daemon = daemon,
            .runtime = runtime,
        };
        services_add(&self->service);
        launch_and_await(&self->service, daemon);
        log_info("started the service %s", daemon->name);
    }
}
