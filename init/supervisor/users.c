#include "init/supervisor/users.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/ipc/helper_table.h"
#include "init/log/log.h"
#include "policy/util/file.h"

#define DATABASE_MAX (64 * FILE_SIZE_MAX)

/* In both files the name comes first, and the number third. */
static bool same_field(const char *a, const char *b, int field)
{
    for (; field > 0 && a && b; field--) {
        a = (a = strchr(a, ':')) ? a + 1 : NULL;
        b = (b = strchr(b, ':')) ? b + 1 : NULL;
    }
    return a && b && strncmp(a, b, strcspn(a, ":") + 1) == 0;
}

static bool any_shares(const struct strings *lines, const char *line, int field)
{
    for (size_t i = 0; i < lines->count; i++)
        if (same_field(lines->items[i], line, field))
            return true;
    return false;
}

/* Our entries from earlier boots give way. An image's own user keeps its number, so that
 * --user 1000 is still "node". */
static void merge(struct text *out, const struct text *old, const struct strings *wanted)
{
    AUTO_STRINGS struct strings lines = { 0 }, kept = { 0 };

    strings_split(&lines, text_string(old), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];

        if (!any_shares(wanted, line, 0) &&
            !(starts_with(line, "berth-") && any_shares(wanted, line, 2))) {
            strings_add(&kept, line);
            text_printf(out, "%s\n", line);
        }
    }
    for (size_t i = 0; i < wanted->count; i++)
        if (!any_shares(&kept, wanted->items[i], 2))
            text_printf(out, "%s\n", wanted->items[i]);
}

static int update(const char *path, const struct strings *wanted)
{
    AUTO_TEXT struct text old = { 0 }, new = { 0 };
    struct stat status = { .st_mode = 0644 };
    AUTO_WALK struct walk walk;
    int r = walk_open(&walk, path, &(struct trust){ 0 });

    walk_refuse_link(&walk, "the user database", path);
    if (r == -ENOENT)
        r = mkdir("/etc", 0755) < 0 && errno != EEXIST ? -errno : 0;
    else if (r == 0)
        r = fstat(walk.fd, &status) < 0 ? -errno : file_read(walk.real, DATABASE_MAX, &old);
    if (r < 0)
        return r;
    merge(&new, &old, wanted);
    if (streq(text_string(&old), text_string(&new)))
        return 0;
    return file_replace(walk.real, &new, status.st_mode & 07777, status.st_uid, status.st_gid);
}

/* A helper has no `home`, and no shell. */
static void add_account(struct strings *users, struct strings *groups, const char *name, uid_t uid,
                        gid_t gid, const char *home)
{
    strings_adopt(users, xformat("berth-%s:x:%u:%u::%s:%s", name, uid, gid, home ? home : "/",
                                 home ? "/bin/sh" : "/sbin/nologin"));
    strings_adopt(groups, xformat("berth-%s:x:%u:", name, gid));
}

void users_add(const struct plan *plan)
{
    AUTO_STRINGS struct strings users = { 0 }, groups = { 0 };
    AUTO_TEXT struct text members = { 0 };

    if (!plan->privileged)
        return;
    for (const struct helper_type *type = helper_types; type < helper_types + HELPER_COUNT; type++)
        add_account(&users, &groups, type->name, type->uid, type->uid, NULL);
    EACH_APP (app, plan) {
        const struct identity *identity = &app->boundary.identity;

        add_account(&users, &groups, app->name, identity->uid, identity->gid, app->scratch);
        text_printf(&members, "%sberth-%s", members.length ? "," : "", app->name);
    }
    strings_adopt(&groups, xformat("berth:x:%u:%s", plan->shared_gid, text_string(&members)));

    /* The uids work without names, so this is no reason not to boot. */
    int r = update("/etc/passwd", &users);
    if (r < 0 || (r = update("/etc/group", &groups)) < 0)
        log_warning("add the users when the image is built, if programs need their names",
                    "cannot add the apps to /etc/passwd and /etc/group: %s", strerror(-r));
}
