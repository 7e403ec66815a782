#include "policy/kind_system.h"

static bool parse_any(struct right *right, const char *scope)
{
    (void)right;
    return streq(scope, "*");
}

/* Only a warning, since manifests could always hold such a line. */
static void check_any(const struct capability *capability, const struct node *place,
                      struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_warning(diags, place, "\"%s\" grants nothing: the only scope is *", capability->text);
    diag_fix(diags, "write %.*s*", (int)(capability->scope - capability->text), capability->text);
}

const struct kind kind_debug = {
    MECHANISM_DEBUG,
    .is_extension = true,
    .parse = parse_any,
    .check = check_any,
    .lead = "You may trace and debug your own processes.",
};
const struct kind kind_ipc = {
    MECHANISM_IPC,
    .is_extension = true,
    .parse = parse_any,
    .check = check_any,
    .lead = "You may use SysV IPC and POSIX message queues.",
};
