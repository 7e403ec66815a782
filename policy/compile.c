#include "policy/compile.h"

#include "policy/kinds.h"

static void add_read_baseline(struct policy *policy, const struct site *site)
{
    strings_split(&policy->read_paths, "/usr /lib /etc /proc /dev /tmp", " ");
    strings_adopt(&policy->read_paths, path_of_run(policy->name));
    if (site->app_folder)
        strings_add(&policy->read_paths, site->app_folder);
    if (policy_guards_github(policy))
        strings_add(&policy->read_paths, GITHUB_CA_DIR);
}

static void add_right(struct policy *policy, const struct right *right, const struct site *site)
{
    switch (right->mechanism) {
    case MECHANISM_READ:
        if (policy->read_paths.count == 0)
            add_read_baseline(policy, site);
        strings_add(&policy->read_paths, right->path);
        break;
    case MECHANISM_WRITE:
        strings_add(&policy->write_paths, right->path);
        if (site->like_berth && policy->read_paths.count)
            strings_add(&policy->read_paths, right->path);
        break;
    case MECHANISM_CONNECT:
        if (right->port)
            ports_add(&policy->connect_ports, right->port);
        else
            policy->unrestricted = true;
        break;
    case MECHANISM_BIND:
        ports_add(&policy->bind_ports, right->port);
        break;
    default: /* The policy file has no list for the others. */
        break;
    }
}

static void apply(struct policy *policy, const struct capability *capability,
                  const struct site *site)
{
    const struct kind *kind = capability->kind;

    add_right(policy, &capability->right, site);
    for (const struct right *right = kind->fixed; right && right->mechanism; right++)
        add_right(policy, right, site);
    if (kind->compile)
        kind->compile(capability, policy, site);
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
    strings_adopt(&policy->write_paths, path_of_scratch(policy->name));
    strings_adopt(&policy->write_paths, path_of_run(policy->name));
    if (site->like_berth)
        add_read_baseline(policy, site);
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

char *policy_summary(const struct policy *policy)
{
    struct text lists = { 0 };

    text_puts(&lists, "writePaths=");
    strings_join(&lists, &policy->write_paths, ", ");
    text_puts(&lists, policy->read_paths.count ? "; readPaths=" : "; readPaths=(unrestricted)");
    strings_join(&lists, &policy->read_paths, ", ");
    text_puts(&lists, "; networkPorts=");
    if (policy->unrestricted || policy->connect_ports.count == 0)
        text_puts(&lists, policy->unrestricted ? "*" : "(none)");
    else
        ports_join(&lists, &policy->connect_ports);
    return text_take(&lists);
}
