#include "init/os/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/util/file.h"

#define TABLE_MAX (64 * FILE_SIZE_MAX)

/* STATX_MNT_ID and its place in struct statx, which musl lacks. */
#define HAS_MOUNT_ID 0x1000

struct mount_status {
    uint32_t mask, before[35];
    uint64_t mount_id, after[13];
};

struct mount {
    long id;
    char *device;
    char *root; /* the folder of that file system which appears at `point` */
    char *point;
};

static struct mount *table;
static size_t table_count;
static int failure; /* Once there has been one, no answer is to be trusted. */

/* A path may be absent or shut, and so may /proc. Any other error would conceal a mount. */
static bool found(int result)
{
    if (result < 0 && result != -ENOENT && result != -ENOTDIR && result != -EACCES &&
        result != -ELOOP && result != -ENAMETOOLONG)
        failure = result;
    return result >= 0;
}

static long mount_id(const char *path)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    struct mount_status status;

    if (syscall(SYS_statx, AT_FDCWD, path, flags, HAS_MOUNT_ID, &status) == 0 &&
        (status.mask & HAS_MOUNT_ID))
        return (long)status.mount_id;

    /* Before Linux 5.8, or for a path that cannot be examined. */
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (!found(fd < 0 ? -errno : 0))
        return -1;
    AUTO_FREE char *info_path = xformat("/proc/self/fdinfo/%d", fd);
    AUTO_TEXT struct text info = { 0 };
    const char *field = found(file_read(info_path, FILE_SIZE_MAX, &info))
                            ? strstr(text_string(&info), "mnt_id:")
                            : NULL;

    return field ? strtol(field + strlen("mnt_id:"), NULL, 10) : -1;
}

int is_mount_point(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    long own = mount_id(path), above = mount_id(parent);

    return failure ? failure : own >= 0 && above >= 0 && own != above;
}

/* The mount that holds `path`, or would if it existed. */
static long holder_id(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    long id = mount_id(path);

    return id >= 0 || streq(path, "/") ? id : holder_id(parent);
}

/* The kernel spells white space and backslashes as three octal digits. */
static char *unescape(const char *field)
{
    char *plain = xstrdup(field), *out = plain;

    while (*field) {
        if (field[0] == '\\' && strspn(field + 1, "01234567") >= 3) {
            *out++ = (char)((field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0'));
            field += 4;
        } else {
            *out++ = *field++;
        }
    }
    *out = '\0';
    return plain;
}

static void read_table(void)
{
    AUTO_TEXT struct text file = { 0 };
    AUTO_STRINGS struct strings lines = { 0 };

    if (table || !found(file_read("/proc/self/mountinfo", TABLE_MAX, &file)))
        return;
    strings_split(&lines, text_string(&file), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_STRINGS struct strings fields = { 0 };

        strings_split(&fields, lines.items[i], " ");
        if (fields.count > 4)
            *APPEND(table, table_count) = (struct mount){
                .id = strtol(fields.items[0], NULL, 10),
                .device = xstrdup(fields.items[2]),
                .root = unescape(fields.items[3]),
                .point = unescape(fields.items[4]),
            };
    }
}

/* `path` lies within `from`. */
static char *rebase(const char *path, const char *from, const char *to)
{
    const char *rest = path + strlen(from);

    rest += *rest == '/';
    return *rest ? path_join(to, rest) : xstrdup(to);
}

/* `with_parts` takes in the mounts that show only something below the path. */
static void add_aliases(struct strings *out, const struct mount *holder, const char *path,
                        bool with_parts)
{
    AUTO_FREE char *inside = rebase(path, holder->point, holder->root);

    for (const struct mount *other = table; other < table + table_count; other++) {
        bool shows_all = path_within(inside, other->root);

        if (other == holder || !streq(other->device, holder->device) ||
            !(shows_all || (with_parts && path_within(other->root, inside))))
            continue;
        AUTO_FREE char *alias =
            shows_all ? rebase(inside, other->root, other->point) : xstrdup(other->point);

        /* A later mount may cover it. Behind a shut folder we cannot tell. */
        if (holder_id(alias) == other->id || (access(alias, F_OK) < 0 && errno == EACCES))
            strings_add(out, alias);
    }
}

int mount_aliases(struct strings *out, const char *path, bool covered)
{
    AUTO_FREE char *parent = path_parent(path);
    long id = holder_id(covered ? parent : path);

    read_table();
    for (const struct mount *mount = table; mount < table + table_count; mount++) {
        if (mount->id == id && path_within(path, mount->point))
            add_aliases(out, mount, path, true);
        else if (!covered && path_within(mount->point, path) && mount_id(mount->point) == mount->id)
            add_aliases(out, mount, mount->point, true);
    }
    return failure;
}

int mount_aliases_above(struct strings *out, const char *path)
{
    read_table();
    for (const struct mount *mount = table; mount < table + table_count; mount++)
        if (path_within(path, mount->point))
            add_aliases(out, mount, path, false);
    return failure;
}
