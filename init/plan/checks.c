#include "init/plan/checks.h"

#include <unistd.h>

#include "init/confine/guarantees.h"
#include "init/confine/landlock.h"
#include "init/log/audit.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/plan/replaceable.h"

void check_identity(const struct plan *plan)
{
    uid_t uid = geteuid();

    if (plan->privileged)
        return;
    if (uid == 0 && !plan->settings->best_effort && identity_has_one_uid())
        refuse("give the container a range of uids (/etc/subuid), or pass --best-effort",
               "the app would stay uid 0, since this container maps no other uid");
    if (uid == 0 && !plan->settings->best_effort)
        refuse(
            "add docker run --user 1000, give back CAP_SETUID, CAP_SETGID, CAP_CHOWN and CAP_KILL, "
            "or pass --best-effort",
            "the app would stay uid 0, which owns the system's files");
    log_info("cannot change uid here, so the app and the services keep uid %u", uid);
}

void check_audit_file(const struct plan *plan)
{
    struct stat log, stream;

    if (!plan->audit_path)
        return;
    must(fstat(audit_file(), &log), "examine the audit log");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == log.st_dev && stream.st_ino == log.st_ino)
            refuse("name a file of its own", "the audit log %s is also the app's stdio",
                   plan->audit_path);

    const struct app *writer = plan_who_can_replace(plan, plan->audit_path);
    for (size_t i = 0; i < plan->app_count && plan->abi < ABI_FILES; i++)
        if (identity_may_reach(&plan->apps[i].boundary.identity, plan->audit_path, W_OK))
            writer = &plan->apps[i];
    if (writer)
        refuse("put it outside the write grants, such as in /var/log",
               "\"%s\" could write or replace the audit log %s", writer->name, plan->audit_path);
}

void check_guarantees(const struct plan *plan)
{
    EACH_APP (app, plan) {
        refuse_for(app->name);
        guarantees_require(&app->boundary, plan->settings->best_effort);
    }
}

void check_hiding(const struct runtime *runtime)
{
    EACH_INSTANCE (instance, runtime) {
        refuse_for(instance->app->name);
        guarantees_require_hiding(&instance->boundary, runtime->plan->settings->best_effort);
    }
}
