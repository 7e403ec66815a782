#include "init/plan/caches.h"

#include <stdlib.h>
#include <unistd.h>

#include "init/confine/mounts.h"
#include "init/confine/resolve.h"
#include "init/os/env.h"
#include "init/plan/tools.h"
#include "policy/decide.h"
#include "policy/redact.h"
#include "policy/util/file.h"

#define HTTP_PORT  80
#define HTTPS_PORT 443

struct planner {
    const struct cache_request *request;
    struct strings user; /* the environment before anything moved */
    struct strings *env;
    struct caches caches;
    const char *settings; /* the copy of a store's settings, or NULL if none was made */
};

static void split(struct strings *out, const char *list)
{
    strings_split(out, list ? list : "", " ");
}

static void add_entry(struct planner *planner, struct mirror_entry entry)
{
    *APPEND(planner->caches.entries, planner->caches.entry_count) = entry;
}

/* The closest folder at or above `folder` that has `name`, or NULL. */
static char *find_above(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name), *parent = path_parent(folder);

    if (access(path, F_OK) == 0)
        return xstrdup(folder);
    return streq(folder, "/") ? NULL : find_above(parent, name);
}

static bool shows_signs(const struct planner *planner, const struct signs *signs)
{
    AUTO_STRINGS struct strings files = { 0 };

    if (!signs->programs && !signs->files)
        return true;
    split(&files, signs->files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *found = find_above(planner->request->boundary->folder, files.items[i]);

        if (found)
            return true;
    }
    return signs->programs && command_names(planner->request->command, signs->programs);
}

static bool is_granted(const struct policy *policy, const char *authority, uint16_t usual_port)
{
    struct host host;

    return !host_parse(&host, authority, strlen(authority), usual_port) &&
           decide_host(policy, &host).effect != EFFECT_DENY;
}

static bool names_granted_host(const struct policy *policy, const char *text)
{
    for (const char *at = text; (at = strstr(at, "://")); at++) {
        AUTO_FREE char *authority = xstrndup(at + 3, strcspn(at + 3, "/,|<\"' \t\r\n"));
        const char *login_end = strrchr(authority, '@');

        if (is_granted(policy, login_end ? login_end + 1 : authority,
                       at > text && at[-1] == 's' ? HTTPS_PORT : HTTP_PORT))
            return true;
    }
    return false;
}

static bool may_download(const struct planner *planner, const struct tool_folder *row)
{
    const struct boundary *boundary = planner->request->boundary;
    AUTO_STRINGS struct strings files = { 0 }, variables = { 0 };
    AUTO_TEXT struct text sources = { 0 };

    if (boundary->network != NETWORK_BROKERED)
        return network_is_direct(boundary->network);
    split(&files, row->source_files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *path = tool_path(files.items[i], &planner->user);

        if (path && file_read(path, FILE_SIZE_MAX, &sources) == 0)
            text_puts(&sources, "\n");
    }
    split(&variables, row->source_variables);
    for (size_t i = 0; i < variables.count; i++)
        if (env_get(&planner->user, variables.items[i]))
            text_printf(&sources, "%s\n", env_get(&planner->user, variables.items[i]));
    bool granted = is_granted(boundary->policy, row->host, HTTPS_PORT) ||
                   names_granted_host(boundary->policy, text_string(&sources));
    text_wipe(&sources);
    return granted;
}

static bool should_move(const struct planner *planner, const struct tool_folder *row,
                        const char *old)
{
    switch (row->moves) {
    case MOVES_NEVER:
        return false;
    case MOVES_ALWAYS:
        return true;
    case MOVES_IF_SET:
        return env_get(&planner->user, row->variable);
    case MOVES_FOR_SETTINGS:
        return planner->settings;
    case MOVES_TO_DOWNLOAD:
        return planner->request->kept || may_download(planner, row) ||
               (row->record && (!old || access(old, F_OK) < 0));
    }
    return false;
}

/* A link gives nothing that the command could not read anyway, but a copy would. */
static bool may_copy(const struct boundary *boundary, const char *path)
{
    AUTO_FREE char *real = walk_resolve(path);

    return boundary_may_read(boundary, real) && !boundary_find(boundary, real, ACCESS_WRITE);
}

static void mirror(struct planner *planner, const char *new, const char *old, const char *patterns,
                   bool copies)
{
    AUTO_STRINGS struct strings each = { 0 }, matches = { 0 };

    split(&each, patterns);
    for (size_t i = 0; i < each.count; i++)
        mirror_match(&matches, old, each.items[i]);
    for (size_t i = 0; i < matches.count; i++) {
        const char *name = matches.items[i];
        AUTO_FREE char *original = path_join(old, name);

        if (copies && !may_copy(planner->request->boundary, original))
            continue;
        add_entry(planner, (struct mirror_entry){
                               path_join(new, starts_with(name, "../") ? path_leaf(name) : name),
                               copies ? MIRROR_COPY : MIRROR_LINK,
                               xstrdup(original),
                           });
    }
}

static void link_granted_parts(struct planner *planner, const char *new, const char *old)
{
    const struct strings *writable = &planner->request->boundary->writable;

    for (size_t i = 0; i < writable->count; i++) {
        const char *part = writable->items[i];

        if (path_within(part, old) && !path_within(new, part))
            add_entry(planner, (struct mirror_entry){ xformat("%s%s", new, part + strlen(old)),
                                                      MIRROR_LINK, xstrdup(part) });
    }
}

static void fill(struct planner *planner, const struct tool_folder *row, const char *new,
                 const char *old)
{
    AUTO_FREE char *above = path_parent(old);

    link_granted_parts(planner, new, old);
    mirror(planner, new, old, row->linked, false);
    mirror(planner, new, old, row->copied, true);
    if (!path_within(planner->request->boundary->folder, above))
        mirror(planner, new, old, row->linked_unless_above, false);
    if (row->downloads && shows_signs(planner, &row->download_signs))
        mirror(planner, new, old, row->downloads, false);
}

static void assign(struct planner *planner, const struct tool_folder *row, const char *new,
                   const char *old)
{
    if (!row->assignments[0])
        env_set(planner->env, row->variable, "%s", new);
    for (size_t i = 0; i < COUNT_OF(row->assignments) && row->assignments[i]; i++)
        tool_assign(planner->env, row->assignments[i], new, old, planner->request->named);
}

/* The first row's folder holds all the others. */
static char *private_path(const struct planner *planner, const struct tool_folder *row)
{
    const char *kept = planner->request->kept;
    AUTO_FREE char *root = kept ? xstrdup(kept) : path_join(planner->request->scratch, ".cache");

    if (row->moves == MOVES_FOR_SETTINGS)
        return path_join(planner->request->scratch, ".config");
    return row == tool_folders ? xstrdup(root) : path_join(root, row->variable);
}

static void plan_record(struct planner *planner, const struct tool_folder *row, const char *new,
                        const char *old)
{
    const struct boundary *boundary = planner->request->boundary;
    AUTO_FREE char *top = find_above(boundary->folder, row->record);
    AUTO_FREE char *path = path_join(top ? top : boundary->folder, row->record);

    if (boundary_find(boundary, path, ACCESS_WRITE) && !boundary_find_hidden(boundary, path) &&
        !protection_place(&boundary->protection, path).write.rule)
        planner->caches.record = (struct substitution){ xstrdup(path), xstrdup(old), xstrdup(new) };
}

static void place(struct planner *planner, const struct tool_folder *row)
{
    const struct cache_request *request = planner->request;
    AUTO_FREE char *old = tool_folder_path(row, &planner->user);
    AUTO_WALK struct walk walk = { .fd = -1 };
    bool exists = old && walk_follow(&walk, old) == 0;
    const char *real = walk.real;
    bool stays = strings_has(request->named, row->variable) ||
                 (real && boundary_find(request->boundary, real, ACCESS_WRITE));

    if (stays || !should_move(planner, row, real)) {
        AUTO_FREE char *now = tool_folder_path(row, planner->env);
        bool is_carried_off = stays && old && now && !streq(now, old);

        if (old && (is_carried_off || row->record))
            assign(planner, row, old, old);
        return;
    }
    AUTO_FREE char *new = private_path(planner, row);
    if (row->record && exists && request->may_mount && mounts_are_allowed()) {
        add_entry(planner, (struct mirror_entry){ .path = xstrdup(new), .kind = MIRROR_FOLDER });
        *APPEND(planner->caches.covers, planner->caches.cover_count) =
            (struct cover){ .path = xstrdup(real), .source = xstrdup(new) };
        assign(planner, row, old, old);
        return;
    }
    if (row->record && old && command_names(request->command, row->signs.programs))
        plan_record(planner, row, new, old);
    assign(planner, row, new, exists ? old : NULL);
    if (row->moves == MOVES_FOR_SETTINGS)
        add_entry(planner, (struct mirror_entry){ path_join(new, path_leaf(planner->settings)),
                                                  MIRROR_LINK, xstrdup(planner->settings) });
    if (exists)
        fill(planner, row, new, real);
}

static bool is_any_set(const struct planner *planner, const struct strings *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        if (env_get(&planner->user, variables->items[i]) ||
            strings_has(planner->request->named, variables->items[i]))
            return true;
    return false;
}

static void copy_settings(struct planner *planner, const struct tool_store *store)
{
    const struct boundary *boundary = planner->request->boundary;
    AUTO_FREE char *name = xformat("~/%s", store->path), *path = tool_path(name, &planner->user);
    AUTO_FREE char *real = path ? walk_resolve(path) : NULL;
    const struct hidden *hidden = real ? boundary_find_hidden(boundary, real) : NULL;
    AUTO_STRINGS struct strings variables = { 0 };
    struct text source = { 0 }, settings = { 0 };

    split(&variables, store->variables);
    const char *chosen = env_get(&planner->user, variables.items[variables.count - 1]);
    if (!hidden || !hidden->is_store ||
        (is_any_set(planner, &variables) && !(chosen && streq(chosen, path))) ||
        file_read(real, FILE_SIZE_MAX, &source) < 0)
        return;
    redact_settings(&settings, text_string(&source), store->harmless_keys, planner->env);
    text_wipe(&source);

    char *copy = path_join(planner->request->scratch, path_leaf(store->path));
    planner->settings = copy;
    add_entry(planner, (struct mirror_entry){ copy, MIRROR_TEXT, text_take(&settings) });
    for (size_t i = 0; i < variables.count; i++)
        env_set(planner->env, variables.items[i], "%s", copy);
}

struct caches caches_plan(struct strings *env, const struct cache_request *request)
{
    struct planner planner = { .request = request, .env = env };

    strings_add_all(&planner.user, env);
    for (const struct tool_store *store = tool_stores; store->path; store++)
        if (store->variables)
            copy_settings(&planner, store);
    for (const struct tool_folder *row = tool_folders; row->variable; row++)
        if (row->moves != MOVES_NEVER && shows_signs(&planner, &row->signs))
            place(&planner, row);
    strings_free(&planner.user);
    return planner.caches;
}
