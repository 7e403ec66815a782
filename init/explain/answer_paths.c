/* Files and programs. The kernel asks both Landlock and the file's permissions, and so do we. */
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "init/confine/programs.h"
#include "init/explain/answer.h"
#include "policy/file.h"

/* The path itself, or the closest folder above it that exists. */
static char *existing_part(const char *real, struct stat *status)
{
    char *path = xstrdup(real);

    while (stat(path, status) < 0 && !streq(path, "/")) {
        char *parent = path_parent(path);

        free(path);
        path = parent;
    }
    return path;
}

static void name_grant(struct answer *answer, const struct policy *policy,
                       const struct grant *grant)
{
    enum grant_kind kind = grant->access == ACCESS_READ ? GRANT_READ : GRANT_WRITE;

    for (size_t i = 0; i < policy->capability_count && !grant->reason; i++) {
        if (policy->capabilities[i].kind == kind &&
            streq(policy->capabilities[i].path, grant->path)) {
            answer_granted(answer, &policy->capabilities[i]);
            return;
        }
    }
    if (grant->reason)
        answer_with(answer, EFFECT_ALLOW, "%s is granted implicitly (%s)", grant->path,
                    grant->reason);
    else
        answer_with(answer, EFFECT_ALLOW, "%s is in the policy's %s paths", grant->path,
                    kind == GRANT_READ ? "read" : "write");
}

static void check_permissions(struct answer *answer, const struct identity *identity,
                              const char *real, int mode)
{
    struct statvfs mount;
    struct stat status;
    AUTO_FREE char *path = existing_part(real, &status);
    bool exists = streq(path, real);

    if (!exists && mode != W_OK) {
        text_printf(&answer->note, "%s%s does not exist, or cannot be looked at",
                    answer->note.length ? "; " : "", real);
        mode = X_OK;
    }
    if (mode == W_OK && !S_ISCHR(status.st_mode) && statvfs(path, &mount) == 0 &&
        (mount.f_flag & ST_RDONLY)) {
        answer_with(answer, EFFECT_DENY, "the policy allows it, but %s is on a read-only mount",
                    path);
        text_puts(&answer->fix, "mount a volume or a tmpfs there");
    } else if (!identity_may_reach(identity, path, mode) ||
               (mode == W_OK && S_ISDIR(status.st_mode) &&
                !identity_may(identity, path, &status, X_OK))) {
        answer_with(answer, EFFECT_DENY,
                    "the policy allows it, but file permissions do not: %s belongs to %u:%u with "
                    "mode %04o, and "
                    "the app is uid %u",
                    path, status.st_uid, status.st_gid, status.st_mode & 07777, identity->uid);
        text_printf(&answer->fix, "chown or chmod it, and let uid %u through the folders above",
                    identity->uid);
        if (identity->is_own && status.st_uid && status.st_uid != identity->uid)
            text_printf(&answer->fix, "; or pass --user %u", status.st_uid);
    }
}

static void deny(struct answer *answer, const struct sandbox_view *view, const char *real,
                 const char *existing, enum access access)
{
    const char *action = access == ACCESS_READ ? "read" : "write";

    /* A new file needs the right on its folder. */
    AUTO_FREE char *place =
        access == ACCESS_WRITE && !streq(real, existing) ? path_parent(real) : xstrdup(real);
    AUTO_FREE char *capability =
        xformat("filesystem:%s:%s", action, streq(place, "/") ? real : place);

    answer_with(answer, EFFECT_DENY, "no %s grant covers %s", action, real);
    answer_missing(answer, view, capability);
    answer_relying_on(answer, view, access == ACCESS_READ ? GUARANTEE_READS : GUARANTEE_WRITES);
}

/* Whether set-up has yet to make this granted folder and give it to the app. */
static bool is_made_at_boot(const struct sandbox_view *view, const struct grant *grant)
{
    const char *name = view->boundary.policy->name;
    AUTO_FREE char *scratch = xformat("/tmp/%s", name), *run = xformat("/run/berth/%s", name);

    return !view->is_live && grant && grant->access == ACCESS_WRITE &&
           !path_within(grant->real, "/dev") &&
           (access(grant->real, F_OK) < 0 || streq(grant->path, scratch) ||
            streq(grant->path, run));
}

void answer_path(struct answer *answer, const struct sandbox_view *view, const char *path,
                 enum access access)
{
    const struct boundary *boundary = &view->boundary;
    AUTO_FREE char *absolute = path_join(boundary->folder, path), *real = walk_resolve(absolute);
    struct stat status;
    AUTO_FREE char *existing = existing_part(real, &status);
    const struct hidden *hidden = boundary_find_hidden(boundary, real);
    const struct grant *grant =
        boundary_find(boundary, view->is_live ? existing : real, access | ACCESS_SHARED_MEMORY);

    if (!streq(real, absolute))
        text_printf(&answer->note, "%s leads to %s", path, real);
    if (hidden && (access == ACCESS_READ || hidden->how != HIDDEN_BY_SIBLING_RULES)) {
        answer_with(answer, EFFECT_DENY, "%s is hidden", hidden->path);
        text_puts(&answer->fix, "take it out of sandbox.hide or --hide; the usual credential "
                                "stores stay hidden under --containment");
        return;
    }
    if (access == ACCESS_READ && !boundary_limits_reads(boundary))
        answer_with(answer, EFFECT_ALLOW, "reads are not confined");
    else if (grant)
        name_grant(answer, boundary->policy, grant);
    else
        deny(answer, view, real, existing, access);
    if (answer->effect == EFFECT_ALLOW &&
        !is_made_at_boot(view, boundary_find(boundary, real, ACCESS_WRITE))) {
        text_cut(&answer->fix, 0);
        check_permissions(answer, &boundary->identity, real, access == ACCESS_READ ? R_OK : W_OK);
    }
}

void answer_program(struct answer *answer, const struct sandbox_view *view, const char *name)
{
    const struct boundary *boundary = &view->boundary;
    AUTO_FREE char *program = program_find(boundary, name, getenv("PATH"));
    AUTO_FREE char *real = program ? walk_resolve(program) : NULL;

    if (!real) {
        answer_with(answer, EFFECT_DENY, "there is no program %s", name);
        text_puts(&answer->fix, "install it, or check PATH");
        return;
    }
    if (boundary->policy->sandbox.limits_exec && !boundary_find(boundary, real, ACCESS_EXECUTE)) {
        answer_with(answer, EFFECT_DENY, "%s is not in sandbox.exec", real);
        text_printf(&answer->fix, "add %s to sandbox.exec", program);
        answer_relying_on(answer, view, GUARANTEE_PROGRAMS);
    } else if (!boundary_may_read(boundary, real)) {
        answer_path(answer, view, real, ACCESS_READ);
    } else {
        answer_with(answer, EFFECT_ALLOW,
                    boundary->policy->sandbox.limits_exec
                        ? "sandbox.exec covers %s"
                        : "any readable program may be run, and %s is one",
                    real);
        check_permissions(answer, &boundary->identity, real, X_OK);
    }
}
