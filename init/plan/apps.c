#include "init/plan/apps.h"

#include <grp.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/ipc/helper_table.h"
#include "init/log/log.h"
#include "init/log/refuse.h"
#include "policy/load.h"
#include "policy/util/file.h"
#include "policy/util/node_json.h"
#include "policy/util/schema.h"

/* Docker gives root the groups that the image lists it in, such as Alpine's disk and wheel. */
static bool is_roots_own(gid_t gid)
{
    const struct group *group = gid ? getgrgid(gid) : NULL;

    return gid == 0 || (group && word_index("root", (const char *const *)group->gr_mem) >= 0);
}

static void consider_extra_groups(const struct plan *plan, struct identity *identity)
{
    struct identity ours = identity_current();
    AUTO_TEXT struct text dropped = { 0 };

    for (size_t i = 0; i < ours.group_count; i++) {
        gid_t gid = ours.groups[i];

        if (identity_is_member(identity, gid) || is_roots_own(gid))
            continue;
        if (plan->settings->keep_groups)
            identity_join(identity, gid);
        else
            text_printf(&dropped, "%s%u", dropped.length ? ", " : "", gid);
    }
    free(ours.groups);
    if (dropped.length && plan->app_count == 0 && plan->kind == RUN_BOOT && !plan->is_dry)
        log_warning("pass --keep-groups, if the apps need its files",
                    "the apps do not get the container's extra group %s", dropped.data);
}

static struct identity choose_identity(const struct plan *plan, const struct policy *policy)
{
    const struct settings *settings = plan->settings;
    uid_t uid = FIRST_APP_UID + (uid_t)plan->app_count;

    if (!plan->privileged) {
        if (settings->has_user && settings->uid != geteuid())
            refuse("start the container as root, or drop --user and use docker run --user",
                   "--user %u needs root with CAP_SETUID, CAP_SETGID, CAP_CHOWN and CAP_KILL",
                   settings->uid);
        return identity_current();
    }
    for (size_t i = 0; settings->has_user && i < HELPER_COUNT; i++)
        if (settings->uid == helper_types[i].uid)
            refuse("choose another uid", "uid %u belongs to one of agent-init's services",
                   settings->uid);

    struct identity identity =
        settings->has_user ? identity_new(settings->uid, settings->gid) : identity_new(uid, uid);
    identity_join(&identity, plan->shared_gid);
    EACH_CAPABILITY (capability, policy) {
        const struct right *right = capability_right(capability, MECHANISM_GROUP);

        if (right)
            identity_join(&identity, right->group);
    }
    consider_extra_groups(plan, &identity);
    return identity;
}

static void grant_http_rpc_port(const struct plan *plan, struct app *app)
{
    const char *value = plan->berth.http_rpc_port;
    const char *server = plan->berth.http_rpc_app;
    uint16_t port;

    if (!value || (server && !streq(server, app->name)))
        return;
    if (!parse_port(value, &port))
        refuse("set it to a port from 1 to 65535", "BERTH_HTTP_RPC_PORT is \"%s\"", value);
    ports_add(&app->boundary.bind_ports, port);
}

/* Under --berth the manifest alone decides, and a policy file beside it is to be replaced. */
static struct policy *load(const struct plan *plan, char **policy_path, const char *manifest_path,
                           const struct site *site, struct diags *diags)
{
    if (site->like_berth && manifest_path) {
        free(*policy_path);
        *policy_path = NULL;
    }
    return policy_load(*policy_path, manifest_path, &plan->settings->allow, site, diags);
}

/* Without the operator's grants, which must not outlast this boot in a file. */
static struct policy *compile_alone(struct site site, const char *folder, const char *manifest_path)
{
    AUTO_DIAGS struct diags printed_already = { 0 };

    site.app_folder = folder;
    return policy_load(NULL, manifest_path, &(struct strings){ 0 }, &site, &printed_already);
}

static void add_app(struct plan *plan, struct policy *policy, const char *folder,
                    const char *policy_path, const char *manifest_path)
{
    struct app *app =
        plan_add_app(plan, policy, CONTAIN_BY_POLICY, choose_identity(plan, policy), folder);

    app->policy_path = policy_path ? path_absolute(policy_path) : NULL;
    app->manifest_path = manifest_path ? path_absolute(manifest_path) : NULL;
    app->scratch = path_of_scratch(app->name);
    if (plan->site.like_berth && manifest_path)
        app->compiled = compile_alone(plan->site, folder, manifest_path);
    grant_http_rpc_port(plan, app);
    boundary_plan_network(&app->boundary, &plan->site);
}

static void plan_single(struct plan *plan)
{
    AUTO_FREE char *folder = path_absolute("."), *policy_path = NULL, *manifest_path = NULL;
    AUTO_DIAGS struct diags diags = { 0 };
    struct site site = plan->site;

    plan_default_files(plan->settings, &plan->berth, &policy_path, &manifest_path);
    bool has_files = policy_path || manifest_path;
    if (!has_files && plan->settings->allow.count == 0)
        refuse("add a berth.yml, or give the grants and a command: "
               "agent-init --allow filesystem:write:/workspace -- COMMAND",
               "there is no berth.yml or .berth/capability-policy.json in %s", folder);
    site.app_folder = has_files || !streq(folder, "/") ? folder : NULL;

    struct policy *policy = load(plan, &policy_path, manifest_path, &site, &diags);
    refuse_on_errors(&diags);
    add_app(plan, policy, folder, policy_path, manifest_path);
    if (!has_files)
        plan->bus_socket = NULL;
}

static char *existing_file(const char *folder, const char *name)
{
    char *path = path_join(folder, name);

    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static void plan_entry(struct plan *plan, const struct node *entry, struct diags *diags)
{
    const struct node *name = require_key(entry, "name", "\"name\"", diags);
    const struct node *folder = require_key(entry, "workingDir", "\"workingDir\"", diags);
    struct site site = plan->site;

    if (!expect_type(name, NODE_STRING, diags) || !expect_type(folder, NODE_STRING, diags))
        return;
    AUTO_FREE char *absolute = path_absolute(folder->text);
    AUTO_WALK struct walk walk;
    walk_open(&walk, absolute, &(struct trust){ 0 });
    walk_refuse_link(&walk, "the app folder", absolute);

    AUTO_FREE char *policy_path = existing_file(walk.real, POLICY_FILE);
    AUTO_FREE char *manifest_path = existing_file(walk.real, MANIFEST_FILE);
    if (!policy_path && !manifest_path) {
        node_error(diags, folder, "there is no berth.yml or policy in %s", absolute);
        diag_fix(diags, "name the app's folder");
        return;
    }
    site.app_folder = walk.real;
    struct policy *policy = load(plan, &policy_path, manifest_path, &site, diags);
    diags->file = "BERTH_APPS";
    if (policy && !streq(policy->name, name->text)) {
        node_error(diags, name, "is \"%s\", but the app there is named \"%s\"", name->text,
                   policy->name);
        diag_fix(diags, "use the same name in both");
    } else if (policy && plan_find_app(plan, policy->name)) {
        node_error(diags, name, "a second app is named \"%s\"", name->text);
        diag_fix(diags, "give each app a name of its own");
    } else if (policy && policy->governs && plan_governor(plan)) {
        node_error(diags, name, "both \"%s\" and \"%s\" govern", plan_governor(plan)->name,
                   name->text);
        diag_fix(diags, "keep governs: true in one of them");
    } else if (policy) {
        add_app(plan, policy, walk.real, policy_path, manifest_path);
    }
}

static void plan_several(struct plan *plan, const struct node *list, struct diags *diags)
{
    const struct settings *settings = plan->settings;

    if (list->count > APPS_MAX)
        refuse("split them between containers", "BERTH_APPS lists %zu apps; the limit is %d",
               list->count, APPS_MAX);
    if (list->count > 1 && !plan->privileged)
        refuse("start the container as root with Docker's default capabilities, or run one app in "
               "each container",
               "several apps cannot be kept apart under one uid");
    if (settings->policy_path || settings->manifest_path || (settings->has_user && list->count > 1))
        refuse("drop the flag, or unset BERTH_APPS",
               "--policy, --manifest and --user are for a single app");
    plan->multi_app = true;
    for (size_t i = 0; i < list->count; i++)
        if (expect_type(list->items[i], NODE_MAP, diags))
            plan_entry(plan, list->items[i], diags);
}

void plan_apps(struct plan *plan)
{
    const char *listed = plan->berth.apps;
    const char *bus_socket = plan->berth.bus_socket;
    AUTO_DIAGS struct diags diags = { .file = "BERTH_APPS" };
    AUTO_TEXT struct text source = { 0 };

    plan->site.like_berth = plan->settings->like_berth;
    plan->bus_socket = path_absolute(bus_socket ? bus_socket : BUS_SOCKET);
    text_puts(&source, listed && plan->kind == RUN_BOOT ? listed : "[]");
    AUTO_NODE struct node *list =
        source_check(&source, &diags) ? node_parse_json(&source, &diags) : NULL;
    if (list && expect_type(list, NODE_LIST, &diags) && list->count > 0)
        plan_several(plan, list, &diags);
    if (diags.errors)
        refuse_for("unknown");
    refuse_on_errors(&diags);
    if (!plan->multi_app)
        plan_single(plan);
}
