#include "policy/kind_berth.h"

#include "policy/lint.h"

#define TERMINAL_PORT 7681
#define TTY_GID       5

const struct right display_rights[] = {
    { MECHANISM_SOCKET, .path = DISPLAY_SOCKETS, .purpose = "the display" },
    { 0 },
};

static const struct right terminal_rights[] = {
    { MECHANISM_WRITE, .path = "/dev/pts" },
    { MECHANISM_WRITE, .path = "/dev/ptmx" },
    { MECHANISM_BIND, .port = TERMINAL_PORT },
    { MECHANISM_GROUP, .group = TTY_GID },
    { 0 },
};

static const struct right mesh_rights[] = {
    { MECHANISM_SOCKET, .path = MESH_SOCKET, .purpose = "the mesh daemon" },
    { 0 },
};

static void compile_peer(const struct capability *capability, struct policy *policy,
                         const struct site *site)
{
    if (!strings_has(&policy->mesh_peers, capability->scope))
        strings_add(&policy->mesh_peers, capability->scope);
    ports_add(&policy->connect_ports, site->mesh_port);
}

static bool parse_app(struct right *right, const char *scope)
{
    (void)right;
    return made_of(scope, APP_NAME_CHARACTERS);
}

static void check_app(const struct capability *capability, const struct node *place,
                      struct diags *diags)
{
    if (!capability->void_scope)
        return;
    node_warning(diags, place, "\"%s\" is not an app's name and grants nothing", capability->scope);
    diag_fix(diags, "name each app exactly; app:invoke takes no pattern");
}

const struct kind kind_browser = { .fixed = display_rights };
const struct kind kind_terminal = { .fixed = terminal_rights };
const struct kind kind_peer = { .fixed = mesh_rights, .compile = compile_peer };
static void lint_app(const struct capability *capability, const struct lint *lint)
{
    AUTO_FREE char *folder = path_of_peer(capability->scope, lint->policy->name);
    size_t length = strlen(folder) + strlen("/" RPC_SOCKET);

    if (length <= SOCKET_PATH_MAX)
        return;
    lint_report(lint, capability, false,
                "the two names make too long a path for their socket, so no call can be made");
    diag_fix(lint->diags, "shorten them by %zu characters in all", length - SOCKET_PATH_MAX);
}

const struct kind kind_invoke = {
    MECHANISM_APP_SOCKET,
    .parse = parse_app,
    .check = check_app,
    .lint = lint_app,
    .lead = "You may call the exports of",
    .end = ".",
};
