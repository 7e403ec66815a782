#include "policy/kind_filesystem.h"

#include "policy/lint.h"
#include "policy/util/file.h"

static bool parse(struct right *right, const char *scope)
{
    right->path = xstrndup(scope, strlen(scope) - (ends_with(scope, "/*") ? 2 : 0));
    return !path_fault(right->path);
}

static void check(const struct capability *capability, const struct node *place,
                  struct diags *diags)
{
    const char *action = capability->right.mechanism == MECHANISM_READ ? "read" : "write";
    const char *path = *capability->right.path ? capability->right.path : "/";

    if (capability->void_scope && *capability->right.path) {
        node_error(diags, place, "%s path \"%s\" %s", action, path, path_fault(path));
        diag_fix(diags, "give a full, plain path, for example filesystem:%s:/workspace/out",
                 action);
    } else if (capability->void_scope ||
               (!capability->from_operator && !path_is_declarable(path))) {
        node_error(diags, place, "%s path \"%s\" is outside /workspace, /context, /tmp and /app",
                   action, path);
        diag_fix(
            diags,
            "use a path below one of those, or have the operator pass --allow filesystem:%s:%s",
            action, path);
    }
}

static void lint_read(const struct capability *capability, const struct lint *lint)
{
    const struct policy *policy = lint->policy;

    if (!paths_cover(&policy->read_paths, capability->right.path))
        lint_left_out(lint, capability, "readPaths");
    if (capability == policy_find(policy, MECHANISM_READ) && !capability->from_operator &&
        strings_has_sorted(&policy->read_paths, "/")) {
        lint_report(lint, capability, false,
                    "everything stays readable, because the app's folder is /");
        diag_fix(lint->diags, "put the app in a folder of its own, such as WORKDIR /app");
    }
}

static void lint_write(const struct capability *capability, const struct lint *lint)
{
    const struct policy *policy = lint->policy;
    const char *path = capability->right.path;

    if (!paths_cover(&policy->write_paths, path))
        lint_left_out(lint, capability, "writePaths");
    if (policy->read_paths.count && !paths_cover(&policy->read_paths, path)) {
        lint_report(
            lint, capability, false,
            "%s can be written but not read: reads are confined, and write does not imply read",
            path);
        diag_fix(lint->diags, "add filesystem:read:%s", path);
    }
    if (paths_cover(&policy->sandbox.hide, path)) {
        lint_report(lint, capability, false, "%s is both granted and hidden, which boot refuses",
                    path);
        diag_fix(lint->diags, "write somewhere else, or take it out of sandbox.hide");
    }
    if (path_is_in_node_modules(path)) {
        lint_report(
            lint, capability, false,
            "a write path in node_modules is never created, and Berth's SDKs refuse it from 0.3.0");
        diag_fix(lint->diags, "write somewhere else");
    }
}

const struct kind kind_read = { MECHANISM_READ, .parse = parse, .check = check, .lint = lint_read };
const struct kind kind_write = { MECHANISM_WRITE, .parse = parse, .check = check,
                                 .lint = lint_write };
