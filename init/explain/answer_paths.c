#include "init/explain/answer_paths.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/confine/advice.h"
#include "init/confine/programs.h"
#include "init/explain/access.h"
#include "policy/util/file.h"

static void name_grant(struct answer *answer, const struct policy *policy,
                       const struct grant *grant)
{
    enum mechanism mechanism = grant->access == ACCESS_READ ? MECHANISM_READ : MECHANISM_WRITE;

    EACH_CAPABILITY (capability, policy) {
        const struct right *right = capability_right(capability, mechanism);

        if (!grant->reason && right && streq(right->path, grant->path)) {
            answer_granted(answer, capability);
            return;
        }
    }
    if (grant->reason)
        answer_with(answer, EFFECT_ALLOW, "%s is granted implicitly (%s)", grant->path,
                    grant->reason);
    else
        answer_with(answer, EFFECT_ALLOW, "%s is among the policy's %s paths", grant->path,
                    mechanism == MECHANISM_READ ? "read" : "write");
}

/* After a denial, this warns that the fix will not be enough. */
static void consider_access(struct answer *answer, const struct sandbox_view *view,
                            const char *path, int mode)
{
    CLEANUP(access_denial_free) struct access_denial denial = { 0 };

    if (!access_is_denied(&denial, &view->boundary.identity, path, mode))
        return;
    if (answer->effect != EFFECT_ALLOW) {
        answer_note(answer, "also, %s", denial.cause.data);
        return;
    }
    answer_with(answer, EFFECT_DENY, "%s, but %s",
                answer->is_unenforced ? "the policy is not enforced here" : "the policy allows it",
                denial.cause.data);
    text_puts(&answer->fix, text_string(&denial.fix));
}

/* A new file needs the right on its folder. A new folder at the top is granted by its own name. */
static char *place_to_grant(const char *real, enum access access)
{
    struct stat status;
    AUTO_FREE char *folder = path_parent(real);

    return xstrdup(access == ACCESS_WRITE && stat(real, &status) < 0 && !streq(folder, "/") ? folder
                                                                                            : real);
}

static void deny(struct answer *answer, const struct sandbox_view *view, const char *real,
                 enum access access)
{
    const char *action = access == ACCESS_READ ? "read" : "write";
    AUTO_FREE char *place = place_to_grant(real, access);
    AUTO_FREE char *capability = xformat("filesystem:%s:%s", action, place);

    answer_with(answer, EFFECT_DENY, "no %s grant covers %s", action, real);
    answer_missing(answer, view, capability);
    if (access == ACCESS_WRITE && streq(place, "/tmp"))
        text_puts(&answer->fix, ", or write in $TMPDIR");
    answer_relying_on(answer, view, access == ACCESS_READ ? GUARANTEE_READS : GUARANTEE_WRITES);

    /* A folder that is missing would be made for the app. */
    if (answer->effect == EFFECT_DENY && stat(place, &(struct stat){ 0 }) == 0)
        consider_access(answer, view, real, access == ACCESS_READ ? R_OK : W_OK);
}

static bool deny_if_hidden(struct answer *answer, const struct boundary *boundary, const char *real,
                           enum access access)
{
    const struct hidden *hidden = boundary_find_hidden(boundary, real);

    /* Only a mount stops writes too. */
    if (!hidden || (access == ACCESS_WRITE && hidden->how != HIDDEN_BY_OPERATOR_MOUNT &&
                    hidden->how != HIDDEN_BY_PRIVATE_MOUNT))
        return false;
    answer_with(answer, EFFECT_DENY, "%s is hidden", hidden->path);
    if (boundary->containment == CONTAIN_BY_POLICY)
        text_puts(&answer->fix, "take it out of sandbox.hide or --hide");
    else if (!path_is_the_kernels(real))
        text_printf(&answer->fix, "drop its --hide; for a credential store, pass --show %s", real);
    return true;
}

static bool deny_if_protected(struct answer *answer, const struct boundary *boundary,
                              const char *real, enum access access)
{
    struct placement place = protection_place(&boundary->protection, real);
    const struct path_rule *rule = access == ACCESS_READ ? place.read.rule : place.write.rule;

    if (!rule)
        return false;
    answer_with(answer, EFFECT_DENY, "%s is %s (%s)", rule->path,
                rule->hides ? "hidden" : "read-only", rule->origin);
    text_printf(&answer->fix, "do it outside the sandbox, or drop \"%s\"", rule->origin);
    return true;
}

static void consider_file(struct answer *answer, const struct sandbox_view *view, const char *path,
                          const char *real)
{
    AUTO_FREE char *folder = path_parent(real);
    const struct hidden *neighbour = boundary_find_hidden_below(&view->boundary, folder);

    consider_access(answer, view, path, R_OK);
    if (answer->effect != EFFECT_ALLOW)
        return;
    bool exists = access(real, F_OK) == 0;
    if (!exists && neighbour && view->is_live)
        answer_with(answer, EFFECT_DENY, "it was not there at the start");
    else if (!exists)
        answer_note(answer, "%s does not exist", real);
    if (neighbour)
        answer_note(answer,
                    "because %s is hidden, what appears in %s after the start cannot be read",
                    neighbour->path, folder);
}

/* Before a boot, a write grant that set-up has yet to make. Returns whether `real` lies in one. */
static bool consider_set_up(struct answer *answer, const struct sandbox_view *view,
                            const char *path, const char *real)
{
    const struct grant *grant = boundary_find(&view->boundary, real, ACCESS_WRITE);

    if (view->is_live || !grant || view->boundary.containment != CONTAIN_BY_POLICY)
        return false;
    if (path_is_own_folder(grant->path, view->boundary.policy->name))
        return true;
    if (path_within(grant->real, "/dev") || access(grant->real, F_OK) == 0)
        return false;
    consider_access(answer, view, path, F_OK);
    if (answer->effect == EFFECT_ALLOW)
        answer_note(answer, "%s does not exist yet; a boot as root makes it", grant->real);
    return true;
}

static const struct grant *find_grant(const struct sandbox_view *view, const char *real,
                                      enum access access)
{
    const struct grant *grant =
        boundary_find(&view->boundary, real, access | ACCESS_SHARED_MEMORY | ACCESS_PRIVATE);

    if (!grant || !grant->was_absent || !view->is_live || streq(grant->real, "/"))
        return grant;
    AUTO_FREE char *above = path_parent(grant->real);
    return find_grant(view, above, access);
}

static bool is_stdio(const char *path, enum access access)
{
    return access == ACCESS_READ ? streq(path, "/dev/stdin")
                                 : streq(path, "/dev/stdout") || streq(path, "/dev/stderr");
}

void answer_path(struct answer *answer, const struct sandbox_view *view, const char *path,
                 enum access access)
{
    const struct boundary *boundary = &view->boundary;
    AUTO_FREE char *absolute = path_join(boundary->folder, path), *real = walk_resolve(absolute);
    const struct grant *grant = find_grant(view, real, access);
    const struct grant *absent = grant ? NULL : boundary_find(boundary, real, access);

    if (is_stdio(absolute, access)) {
        answer_with(answer, EFFECT_ALLOW, "%s is granted implicitly (its stdio)", absolute);
        return;
    }
    if (!streq(real, absolute))
        answer_note(answer, "%s leads to %s", path, real);
    if (deny_if_protected(answer, boundary, real, access) ||
        deny_if_hidden(answer, boundary, real, access))
        return;
    if (access == ACCESS_READ && !boundary_limits_reads(boundary)) {
        answer_with(answer, EFFECT_ALLOW, "reads are not confined");
    } else if (grant) {
        name_grant(answer, boundary->policy, grant);
    } else if (absent) {
        answer_with(answer, EFFECT_DENY, "%s is granted, but did not exist at the start",
                    absent->path);
        text_puts(&answer->fix, "create it, and start again");
        answer_relying_on(answer, view, access == ACCESS_READ ? GUARANTEE_READS : GUARANTEE_WRITES);
    } else {
        deny(answer, view, real, access);
    }
    if (answer->effect != EFFECT_ALLOW || consider_set_up(answer, view, absolute, real))
        return;
    if (access == ACCESS_READ)
        consider_file(answer, view, absolute, real);
    else
        consider_access(answer, view, absolute, W_OK);
}

void answer_program(struct answer *answer, const struct sandbox_view *view, const char *name)
{
    const struct boundary *boundary = &view->boundary;
    const struct sandbox *sandbox = &boundary->policy->sandbox;
    AUTO_FREE char *program = program_find(boundary, name, getenv("PATH"));
    AUTO_FREE char *real = program ? walk_resolve(program) : NULL;

    if (!real) {
        answer_with(answer, EFFECT_DENY, "there is no program %s", name);
        text_puts(&answer->fix, "install it, or check PATH");
        return;
    }
    if (sandbox->limits_exec && !boundary_find(boundary, real, ACCESS_EXECUTE)) {
        answer_with(answer, EFFECT_DENY, "%s is not in sandbox.exec", real);
        text_printf(&answer->fix, "add %s to sandbox.exec", program);
        answer_relying_on(answer, view, GUARANTEE_PROGRAMS);
    } else if (!boundary_may_read(boundary, real)) {
        answer_path(answer, view, real, ACCESS_READ);
    } else {
        answer_with(answer, EFFECT_ALLOW,
                    sandbox->limits_exec ? "sandbox.exec covers %s"
                                         : "%s can be read, and there is no sandbox.exec",
                    real);
    }
    if (answer->effect == EFFECT_ALLOW)
        consider_access(answer, view, program, X_OK);
    if (answer->effect == EFFECT_ALLOW && sandbox->forbids_subprocess)
        answer_note(answer, "under subprocess: false it can only take the place of its caller");
}
