#include "init/fileguard/spine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>

#include "init/os/linkless.h"
#include "policy/util/file.h"

/* Each is held, by its rule or by `pin`, so that its number does not pass to another file. */
struct known_inode {
    dev_t device;
    ino_t number;
    uint64_t rights;
    const struct path_rule *hidden_by;
    int pin;
};

struct builder {
    struct spine *spine;
    const struct ruleset *ruleset;
    bool hides;
    int result;
};

static int compare_inodes(const void *left, const void *right)
{
    const struct known_inode *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static const struct known_inode *find(const struct spine *spine, const struct stat *status)
{
    struct known_inode key = { .device = status->st_dev, .number = status->st_ino };

    if (!spine->inode_count)
        return NULL;
    return bsearch(&key, spine->inodes, spine->inode_count, sizeof(key), compare_inodes);
}

/* Whether it lies directly in a folder above something hidden, and is no such folder itself. */
static bool needs_read_rule(const struct builder *builder, const struct bearing *read,
                            const char *path)
{
    return builder->hides && !read->below && !path[path_prefix_length(path, read->depth + 1)];
}

/* A rule stays with its inode. On a plain file it would be a hole once the user had renamed that
 * file to a protected name, so only programs get one, and only to be read. */
static uint64_t rights_for(const struct builder *builder, const struct placement *place,
                           const char *path, mode_t mode)
{
    bool is_plain = S_ISREG(mode), is_program = is_plain && (mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    uint64_t rights = 0;

    if (S_ISLNK(mode))
        return 0;
    if (!is_plain && !place->write.rule && !place->write.below)
        rights |= FS_WRITE;
    if ((!is_plain || is_program) && needs_read_rule(builder, &place->read, path))
        rights |= FS_READ_FILE;
    return rights;
}

static int take_entry(struct builder *builder, const struct visit *visit,
                      const struct placement *place)
{
    AUTO_CLOSE int fd = openat(visit->folder, visit->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct spine *spine = builder->spine;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    struct known_inode inode = { status.st_dev, status.st_ino, .pin = -1 };
    if (place->read.rule) {
        inode.hidden_by = place->read.rule;
        inode.pin = take_fd(&fd);
    } else {
        inode.rights =
            rights_for(builder, place, visit->path, status.st_mode) & builder->ruleset->fs;
    }
    if (inode.rights || inode.hidden_by)
        *APPEND(spine->inodes, spine->inode_count) = inode;
    return inode.rights ? landlock_allow_fd(builder->ruleset, fd, inode.rights) : 0;
}

static enum visit_next on_entry(const struct visit *visit, void *context)
{
    struct builder *builder = context;
    struct placement place = protection_place(builder->spine->protection, visit->path);
    bool is_file = S_ISREG(visit->type) || S_ISLNK(visit->type);

    /* What cannot be listed gets no rule, and so stays denied. */
    if (visit->error)
        builder->result = visit->error == EACCES ? 0 : -visit->error;
    else if (!is_file || needs_read_rule(builder, &place.read, visit->path))
        builder->result = take_entry(builder, visit, &place);
    if (builder->result < 0)
        return VISIT_STOP;
    return place.write.below && !place.read.rule ? VISIT_ENTER : VISIT_SKIP;
}

int spine_build(struct spine *out, const struct protection *protection,
                const struct ruleset *ruleset)
{
    struct builder builder = { out, ruleset, protection_hides(protection), 0 };

    *out = (struct spine){ .protection = protection };
    for (size_t i = 0; i < protection->roots.count && builder.result == 0; i++) {
        const char *root = protection->roots.items[i];
        struct placement place = protection_place(protection, root);

        if (place.root == root && place.write.below)
            linkless_visit(root, on_entry, &builder);
    }
    if (out->inode_count)
        qsort(out->inodes, out->inode_count, sizeof(*out->inodes), compare_inodes);
    return builder.result;
}

/* All hangs on the first entry off the spine. A rule on a folder does not cover its own name. */
static struct verdict judge_off_spine(const struct spine *spine, const char *path, const char *root,
                                      size_t depth, uint64_t right)
{
    size_t length = path_prefix_length(path, depth + 1);
    char top[PATH_MAX];
    struct stat status;

    if (length <= strlen(root) && !streq(root, "/"))
        return (struct verdict){ .zone = streq(path, root) ? ZONE_OUTSIDE : ZONE_GRANTED };
    if (!path[length])
        return (struct verdict){ ZONE_SERVED, .is_in_spine = true };
    memcpy(top, path, length);
    top[length] = '\0';
    const struct known_inode *inode = lstat(top, &status) < 0 ? NULL : find(spine, &status);
    if (inode && inode->hidden_by)
        return (struct verdict){ .zone = ZONE_PROTECTED, .rule = inode->hidden_by };
    return (struct verdict){ .zone =
                                 inode && (inode->rights & right) ? ZONE_GRANTED : ZONE_SERVED };
}

static struct verdict judge(const struct spine *spine, const char *path, const char *root,
                            const struct bearing *bearing, uint64_t right)
{
    if (bearing->rule)
        return (struct verdict){ .zone = ZONE_PROTECTED, .rule = bearing->rule };
    if (!root)
        return (struct verdict){ .zone = ZONE_OUTSIDE };
    if (bearing->below)
        return (struct verdict){ .zone = ZONE_SPINE, .rule = bearing->below };
    return judge_off_spine(spine, path, root, bearing->depth, right);
}

struct verdict spine_judge_write(const struct spine *spine, const char *path)
{
    struct placement place = protection_place(spine->protection, path);

    return judge(spine, path, place.root, &place.write, FS_WRITE_FILE);
}

struct verdict spine_judge_read(const struct spine *spine, const char *path)
{
    struct placement place = protection_place(spine->protection, path);

    return judge(spine, path, place.root, &place.read, FS_READ_FILE);
}

const struct path_rule *spine_find_hidden(const struct spine *spine, const struct stat *status)
{
    const struct known_inode *inode = find(spine, status);

    return inode ? inode->hidden_by : NULL;
}

bool spine_can_read(const struct spine *spine, const struct stat *status)
{
    const struct known_inode *inode = find(spine, status);

    return inode && (inode->rights & FS_READ_FILE);
}
