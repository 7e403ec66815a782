#include "init/supervisor/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/confine/advice.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "init/os/tree.h"
#include "init/supervisor/setgid.h"
#include "policy/util/file.h"

/* CAP_CHOWN is all that we count on, so a folder has to be ours while its mode changes. */
static int set_ownership(int folder, uid_t uid, gid_t gid, mode_t mode)
{
    struct stat status;

    if (fstat(folder, &status) < 0)
        return -errno;
    if (!S_ISDIR(status.st_mode))
        return -ENOTDIR;
    if ((status.st_mode & 07777) != mode) {
        status.st_uid = geteuid();
        status.st_gid = getegid();
        if (fchownat(folder, "", status.st_uid, status.st_gid, AT_EMPTY_PATH) < 0 ||
            fchmodat(folder, ".", mode, 0) < 0)
            return -errno;
    }
    if (status.st_uid == uid && status.st_gid == gid)
        return 0;
    return fchownat(folder, "", uid, gid, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

int claim_folder(const char *path, uid_t uid, gid_t gid, mode_t mode)
{
    AUTO_WALK struct walk walk;
    int r = walk_make(&walk, path, &(struct trust){ 0 });

    walk_refuse_link(&walk, "the folder", path);
    return r < 0 ? r : set_ownership(walk.fd, uid, gid, mode);
}

static void require_folder(const char *path, uid_t uid, gid_t gid, mode_t mode)
{
    int r = claim_folder(path, uid, gid, mode);

    if (r < 0)
        refuse(r == -EROFS ? "mount a tmpfs there (docker run --tmpfs /run --tmpfs /tmp)"
                           : "remove what is in the way, or free some space",
               "cannot set up the folder %s: %s", path, strerror(-r));
}

/* Each folder is handed over only once those inside it have been made. */
static void setup_run_folder(const struct plan *plan, const struct app *app)
{
    const struct identity *owner = &app->boundary.identity;
    AUTO_FREE char *run = path_of_run(app->name), *peers = path_of_peers(app->name);

    require_folder(run, geteuid(), getegid(), 0711);

    /* The SDK serves every folder that it finds here, so a grant since withdrawn must go. */
    if (!tree_is_empty(peers)) {
        tree_remove(peers);
        if (mkdir(peers, 0711) < 0)
            refuse("remove it, or free some space", "cannot make %s afresh: %s", peers,
                   strerror(errno));
    } else if (plan->multi_app) {
        require_folder(peers, geteuid(), getegid(), 0711);
    }
    EACH_APP (caller, plan) {
        if (plan_may_call(plan, caller, app)) {
            AUTO_FREE char *folder = path_join(peers, caller->name);

            require_folder(folder, owner->uid, caller->boundary.identity.gid, 02710);
        }
    }
    require_folder(peers, owner->uid, owner->gid, 0711);
    require_folder(run, owner->uid, owner->gid, 0711);
}

void folders_make_own(struct runtime *runtime)
{
    const struct plan *plan = runtime->plan;
    bool has_run = claim_folder(RUN_FOLDER, geteuid(), getegid(), 0755) == 0;

    if (has_run || claim_folder(SPARE_STATE_FOLDER, geteuid(), getegid(), 0755) == 0)
        runtime->state_folder = has_run ? RUN_FOLDER : SPARE_STATE_FOLDER;

    /* Some SDKs leave the mode of their RPC socket to the umask, and connecting is writing. */
    if (plan->app_count > 1)
        umask(umask(0) | S_IWOTH);
    EACH_INSTANCE (instance, runtime) {
        const struct app *app = instance->app;
        const struct identity *owner = &app->boundary.identity;
        const char *given_socket = plan->multi_app ? NULL : plan->berth.rpc_socket;
        AUTO_FREE char *run = path_of_run(app->name);

        refuse_for(app->name);
        int r = claim_folder(app->scratch, owner->uid, owner->gid, 0700);
        if (r < 0 && access(app->scratch, F_OK) == 0)
            require_folder(app->scratch, owner->uid, owner->gid, 0700);
        if (r < 0)
            log_warning("mount a tmpfs on /tmp (docker run --tmpfs /tmp)", "cannot make %s: %s",
                        app->scratch, strerror(-r));
        if (has_run || plan->app_count > 1)
            setup_run_folder(plan, app);
        if (given_socket)
            instance->rpc_socket = path_absolute(given_socket);
        else if (app->holds_stdin)
            instance->rpc_socket = path_join(has_run ? run : app->scratch, RPC_SOCKET);
    }
}

static size_t count_writers(const struct plan *plan, const char *path, const struct app **last)
{
    size_t count = 0;

    EACH_APP (app, plan) {
        if (strings_has_sorted(&app->boundary.policy->write_paths, path)) {
            *last = app;
            count++;
        }
    }
    return count;
}

/* Returns whether it was missing, and has been made. */
static bool create_write_path(const struct plan *plan, const char *path)
{
    const struct app *app = plan->apps;
    bool creatable = !path_within(path, "/dev") && !path_is_in_node_modules(path);

    count_writers(plan, path, &app);
    struct trust trust = boundary_trust(&app->boundary);
    AUTO_WALK struct walk walk;
    int r = creatable ? walk_make(&walk, path, &trust) : walk_open(&walk, path, &trust);

    refuse_for(app->name);
    walk_refuse_link(&walk, "the write path", path);
    if (r < 0 && !path_within(path, "/dev"))
        log_warning("create it in the image, or mount a volume there",
                    "cannot create the write path %s, so it stays denied: %s", path, strerror(-r));
    return r == 0 && walk.created;
}

/* If this fails, warn_if_unusable() has the words for it. */
static void hand_over_write_path(const struct plan *plan, const char *path)
{
    const struct app *app = plan->apps;

    if (count_writers(plan, path, &app) > 1)
        claim_folder(path, 0, plan->shared_gid, 02775);
    else
        claim_folder(path, app->boundary.identity.uid, app->boundary.identity.gid, 0755);
}

static bool is_baseline(const struct app *app, const char *path)
{
    return app->boundary.containment == CONTAIN_BY_POLICY && path_is_own_folder(path, app->name);
}

/* Landlock only takes away: file permissions still apply inside a grant. */
static void warn_if_unusable(const struct app *app, const struct grant *grant)
{
    const struct identity *identity = &app->boundary.identity;
    struct stat status;

    if (grant->reason || !(grant->access & (ACCESS_READ | ACCESS_WRITE)) ||
        path_within(grant->path, "/dev") || path_is_the_kernels(grant->real) ||
        is_baseline(app, grant->path))
        return;
    if (stat(grant->real, &status) < 0) {
        AUTO_FREE char *declared = xformat("filesystem:read:%s*", grant->path);

        if (grant->access == ACCESS_READ && policy_declares(app->boundary.policy, declared))
            log_warning("create it in the image, or mount a volume there",
                        "the read path %s does not exist, so it stays denied", grant->path);
    } else if (grant->access == ACCESS_WRITE && !identity_may_reach(identity, grant->real, W_OK)) {
        AUTO_FREE char *fix = identity_may(identity, grant->real, &status, W_OK)
                                  ? xformat("let uid %u through the folders above", identity->uid)
                                  : advice_on_permissions(identity, grant->real, &status);

        log_warning(
            fix, "%s is granted, but uid %u cannot write it: it belongs to %u:%u, mode %04o",
            grant->path, identity->uid, status.st_uid, status.st_gid, status.st_mode & 07777);
    }
}

static void share_workspace(const struct plan *plan)
{
    const char *root = plan_shared_workspace(plan);

    if (!root)
        return;
    AUTO_WALK struct walk walk;
    int r = walk_make(&walk, root, &(struct trust){ 0 });
    walk_refuse_link(&walk, "BERTH_WORKSPACE_ROOT", root);
    if (r < 0 || (r = tree_share(walk.fd, plan->shared_gid)) < 0)
        log_warning(NULL, "cannot give %s to the group berth: %s", root, strerror(-r));
    else if (plan->app_count > 1)
        setgid_warn_if_ignored(root, plan->apps);
}

static void warn_if_not_shared(const struct plan *plan, const char *path)
{
    const struct app *writer = plan->apps;

    if (count_writers(plan, path, &writer) > 1)
        setgid_warn_if_ignored(path, writer);
}

void folders_make_granted(const struct plan *plan)
{
    AUTO_STRINGS struct strings paths = { 0 }, created = { 0 };

    share_workspace(plan);
    EACH_APP (app, plan)
        for (size_t i = 0; i < app->boundary.policy->write_paths.count; i++)
            if (!is_baseline(app, app->boundary.policy->write_paths.items[i]))
                strings_add(&paths, app->boundary.policy->write_paths.items[i]);

    /* Sorted, so that a granted folder is made as such and not as another's parent. */
    strings_sort_unique(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if (create_write_path(plan, paths.items[i]) && plan->privileged)
            strings_add(&created, paths.items[i]);
    for (size_t i = 0; i < created.count; i++)
        hand_over_write_path(plan, created.items[i]);
    for (size_t i = 0; i < paths.count; i++)
        warn_if_not_shared(plan, paths.items[i]);
    EACH_APP (app, plan)
        for (size_t i = 0; i < app->boundary.grant_count; i++)
            warn_if_unusable(app, &app->boundary.grants[i]);
}

static void make_cache(const char *path, const struct boundary *boundary)
{
    struct trust trust = boundary_trust(boundary);
    AUTO_WALK struct walk walk;
    int r = walk_make(&walk, path, &trust);

    walk_refuse_link(&walk, "the cache", path);
    if (r == 0 &&
        (walk.created ? fchmodat(walk.fd, ".", 0700, 0) : faccessat(walk.fd, ".", W_OK, 0)) < 0)
        r = -errno;
    if (r < 0)
        refuse("name a folder that can be written", "cannot make the cache %s: %s", path,
               strerror(-r));
}

void folders_make_private(struct runtime *runtime)
{
    runtime->state_folder = runtime->plan->private_folder;
    if (mkdir(runtime->state_folder, 0700) < 0)
        refuse("set TMPDIR to a folder that can be written", "cannot make a folder in %s: %s",
               path_parent(runtime->state_folder), strerror(errno));
    if (runtime->plan->kept_cache)
        make_cache(runtime->plan->kept_cache, &runtime->instances->boundary);
}
