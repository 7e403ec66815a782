/* Capabilities into path and port lists, with the values that Berth's Python SDK 0.2.1 gives. */
#include "policy/policy.h"

static void add_read_baseline(struct policy *policy, const struct site *site)
{
    strings_split(&policy->read_paths, "/usr /lib /etc /proc /dev /tmp", " ");
    strings_adopt(&policy->read_paths, xformat("/run/berth/%s", policy->name));
    if (site->app_folder)
        strings_add(&policy->read_paths, site->app_folder);
    if (policy_guards_github(policy))
        strings_add(&policy->read_paths, GITHUB_CA_DIR);
}

static void apply(struct policy *policy, const struct capability *capability,
                  const struct site *site)
{
    switch (capability->kind) {
    case GRANT_READ:
        if (policy->read_paths.count == 0)
            add_read_baseline(policy, site);
        strings_add(&policy->read_paths, capability->path);
        break;
    case GRANT_WRITE:
        strings_add(&policy->write_paths, capability->path);
        break;
    case GRANT_CONNECT:
        if (capability->port)
            ports_add(&policy->connect_ports, capability->port);
        else
            policy->unrestricted = true;
        break;
    case GRANT_BIND:
        ports_add(&policy->bind_ports, capability->port);
        break;
    case GRANT_PEER:
        if (!strings_has(&policy->mesh_peers, capability->scope))
            strings_add(&policy->mesh_peers, capability->scope);
        ports_add(&policy->connect_ports, site->mesh_port);
        break;
    case GRANT_TERMINAL:
        strings_split(&policy->write_paths, "/dev/pts /dev/ptmx", " ");
        ports_add(&policy->bind_ports, TERMINAL_PORT);
        break;
    default:
        break;
    }
}

static void apply_from(struct policy *policy, size_t first, const struct site *site)
{
    for (size_t i = first; i < policy->capability_count; i++)
        if (!policy->capabilities[i].void_scope)
            apply(policy, &policy->capabilities[i], site);
    strings_sort_unique(&policy->write_paths);
    strings_sort_unique(&policy->read_paths);
}

void policy_compile(struct policy *policy, const struct site *site)
{
    strings_add(&policy->write_paths, "/dev/null");
    strings_adopt(&policy->write_paths, xformat("/tmp/%s", policy->name));
    strings_adopt(&policy->write_paths, xformat("/run/berth/%s", policy->name));
    apply_from(policy, 0, site);
}

void policy_allow(struct policy *policy, const struct strings *grants, const struct site *site,
                  struct diags *diags)
{
    size_t first = policy->capability_count;

    diags->file = "--allow";
    for (size_t i = 0; i < grants->count; i++) {
        struct node place = { .type = NODE_STRING, .text = grants->items[i] };
        struct capability *capability = policy_declare(policy, &place, diags);

        if (capability) {
            capability->from_operator = true;
            capability_check(capability, &place, diags);
        }
    }
    apply_from(policy, first, site);
}
