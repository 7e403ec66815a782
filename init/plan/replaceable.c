#include "init/plan/replaceable.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "policy/util/file.h"

/* By writing to the file, or by swapping it or a folder above it for another. */
static bool can_replace(const struct boundary *boundary, const char *path)
{
    const struct identity *identity = &boundary->identity;
    AUTO_FREE char *step = xstrdup(path);
    uid_t owner_below = identity->uid;
    struct statvfs mount;
    struct stat status;

    for (char *slash = step; slash && *step; owner_below = status.st_uid) {
        AUTO_FREE char *real = walk_resolve(step);

        if (stat(real, &status) < 0)
            status = (struct stat){ .st_uid = identity->uid };
        else if (boundary_find(boundary, real, ACCESS_WRITE) && statvfs(real, &mount) == 0 &&
                 !(mount.f_flag & ST_RDONLY) &&
                 (status.st_uid == identity->uid ||
                  (identity_may(identity, real, &status, W_OK) &&
                   (!(status.st_mode & S_ISVTX) || owner_below == identity->uid))))
            return true;
        if ((slash = strrchr(step, '/')))
            *slash = '\0';
    }
    return false;
}

/* Whoever owns these folders now, set-up gives them to the app. */
static bool will_be_given(const struct plan *plan, const struct app *app, const char *real)
{
    AUTO_FREE char *run = path_of_run(app->name);
    const char *folders[] = { app->scratch, run, plan_shared_workspace(plan) };

    for (size_t i = 0; i < COUNT_OF(folders) && boundary_find(&app->boundary, real, ACCESS_WRITE);
         i++) {
        AUTO_FREE char *folder = folders[i] ? walk_resolve(folders[i]) : NULL;

        if (folder && path_within(real, folder))
            return true;
    }
    return false;
}

const struct app *plan_who_can_replace(const struct plan *plan, const char *path)
{
    AUTO_FREE char *absolute = path_absolute(path), *real = walk_resolve(path);

    for (size_t i = 0; i < plan->app_count; i++) {
        const struct boundary *boundary = &plan->apps[i].boundary;

        if (will_be_given(plan, &plan->apps[i], real) ||
            (boundary_find(boundary, real, ACCESS_WRITE) && can_replace(boundary, real)) ||
            ((!streq(real, absolute) || access(real, F_OK) < 0) && can_replace(boundary, absolute)))
            return &plan->apps[i];
    }
    return NULL;
}
