#include "init/fileguard/spares.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "init/fileguard/resolve.h"
#include "init/os/linkless.h"
#include "init/os/memory.h"
#include "init/os/process.h"
#include "policy/util/file.h"

#define POOL_SIZE 32
#define NAME_SIZE 32

enum spare_state {
    SPARE_FRESH,  /* It has never had a name. */
    SPARE_PARKED, /* It has one in the pool's folder. */
    SPARE_INSTALLED,
    SPARE_LOST,
};

struct spare {
    enum spare_state state;
    int fd; /* O_PATH: while a file is open for writing, it cannot be run */
    dev_t device;
    ino_t number;
    uint64_t used_at;
};

struct pool {
    const char *root;
    char *folder; /* NULL until a spare has to be parked */
    struct spare spares[POOL_SIZE];
    size_t fresh;
};

static void invent_name(char name[NAME_SIZE])
{
    uint32_t number = 0;

    random_bytes(&number, sizeof(number));
    snprintf(name, NAME_SIZE, ".agent-init-%08x", number);
}

static void name_spare(char name[NAME_SIZE], const struct pool *pool, const struct spare *spare)
{
    snprintf(name, NAME_SIZE, "%td", spare - pool->spares);
}

/* Makes the folder if it is missing, as after `git clean`. Git passes over what is in it. */
static int open_parking(const struct spares *spares, struct pool *pool)
{
    char name[NAME_SIZE];

    if (!pool->folder) {
        invent_name(name);
        pool->folder = path_join(pool->root, name);
    }
    if (spine_judge_write(spares->spine, pool->folder).zone != ZONE_SERVED)
        return -EACCES;
    AUTO_CLOSE int root = linkless_open_parent(pool->folder);
    umask(077);
    bool is_new = mkdirat(root, path_leaf(pool->folder), 0700) == 0;
    int folder = linkless_open(pool->folder, O_PATH | O_DIRECTORY, 0);
    if (is_new && folder >= 0) {
        AUTO_CLOSE int ignore = openat(folder, ".gitignore", O_WRONLY | O_CREAT | O_EXCL, 0600);

        fd_write_all(ignore, "*\n", 2);
    }
    return folder;
}

static int park(const struct spares *spares, struct pool *pool, struct spare *spare)
{
    AUTO_CLOSE int folder = open_parking(spares, pool);
    char name[NAME_SIZE];

    name_spare(name, pool, spare);
    if (folder < 0)
        return folder;
    if (linkat(AT_FDCWD, fd_name(spare->fd).text, folder, name, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    spare->state = SPARE_PARKED;
    return 0;
}

/* Some file systems have no nameless files, such as overlayfs before Linux 6.10. */
static int create(const struct spares *spares, struct pool *pool, struct spare *spare)
{
    int fd = linkless_open(pool->root, O_TMPFILE | O_WRONLY, 0600);
    char name[NAME_SIZE];

    if (fd != -EOPNOTSUPP) {
        spare->state = fd < 0 ? SPARE_LOST : SPARE_FRESH;
        return fd;
    }
    AUTO_CLOSE int folder = open_parking(spares, pool);
    name_spare(name, pool, spare);
    fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    spare->state = fd < 0 ? SPARE_LOST : SPARE_PARKED;
    return fd;
}

/* Where no file can be made, as on a read-only mount, no program can either. */
static int fill_pool(const struct spares *spares, struct pool *pool, const struct ruleset *ruleset)
{
    for (struct spare *spare = pool->spares; spare < pool->spares + POOL_SIZE; spare++)
        *spare = (struct spare){ .state = SPARE_LOST, .fd = -1 };
    for (struct spare *spare = pool->spares; spare < pool->spares + POOL_SIZE; spare++) {
        AUTO_CLOSE int fd = create(spares, pool, spare);
        struct stat status;

        if (fd < 0)
            return 0;
        spare->fd = open(fd_name(fd).text, O_PATH | O_CLOEXEC);
        if (spare->fd < 0 || fstat(fd, &status) < 0)
            return -errno;
        spare->device = status.st_dev;
        spare->number = status.st_ino;
        pool->fresh += spare->state == SPARE_FRESH;
        int r = landlock_allow_fd(ruleset, fd, FS_READ_FILE);
        if (r < 0)
            return r;
    }
    return 0;
}

int spares_make(struct spares *out, const struct spine *spine, const struct ruleset *ruleset)
{
    const struct protection *protection = spine->protection;
    int r = 0;

    *out = (struct spares){ .spine = spine };
    for (size_t i = 0; i < protection->roots.count && r == 0; i++) {
        struct placement place = protection_place(protection, protection->roots.items[i]);

        if (!place.read.below || place.write.rule)
            continue;
        struct pool *pool = APPEND(out->pools, out->pool_count);
        pool->root = protection->roots.items[i];
        r = fill_pool(out, pool, ruleset);
    }
    return r;
}

static void remove_parking(const struct pool *pool)
{
    AUTO_CLOSE int folder = linkless_open(pool->folder, O_PATH | O_DIRECTORY, 0);
    AUTO_CLOSE int root = linkless_open_parent(pool->folder);
    char name[NAME_SIZE];

    if (folder < 0)
        return;
    for (size_t i = 0; i < POOL_SIZE; i++) {
        name_spare(name, pool, &pool->spares[i]);
        unlinkat(folder, name, 0);
    }
    unlinkat(folder, ".gitignore", 0);
    unlinkat(root, path_leaf(pool->folder), AT_REMOVEDIR);
}

void spares_free(struct spares *spares)
{
    for (struct pool *pool = spares->pools; pool < spares->pools + spares->pool_count; pool++) {
        if (pool->folder)
            remove_parking(pool);
        free(pool->folder);
        for (size_t i = 0; i < POOL_SIZE; i++)
            close_fd(&pool->spares[i].fd);
    }
    free(spares->pools);
    *spares = (struct spares){ 0 };
}

static bool is_file_of(const struct spare *spare, const struct stat *status)
{
    return spare->fd >= 0 && spare->device == status->st_dev && spare->number == status->st_ino;
}

static struct spare *find(const struct spares *spares, const struct stat *status,
                          struct pool **owner)
{
    for (struct pool *pool = spares->pools; pool < spares->pools + spares->pool_count; pool++) {
        for (size_t i = 0; i < POOL_SIZE; i++) {
            if (is_file_of(&pool->spares[i], status)) {
                *owner = pool;
                return &pool->spares[i];
            }
        }
    }
    return NULL;
}

void spares_rescue(struct spares *spares, const struct stat *status)
{
    struct pool *pool = NULL;
    struct spare *spare = find(spares, status, &pool);

    /* While there are plenty, losing one is better than a folder that the user would wonder at. */
    if (spare && spare->state == SPARE_INSTALLED && pool->fresh < POOL_SIZE * 3 / 4)
        park(spares, pool, spare);
}

/* The kernel grants a lease for writing only on a file that nobody else runs or has open. */
static bool is_idle(const struct spare *spare)
{
    AUTO_CLOSE int fd = open(fd_name(spare->fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 1 &&
           fcntl(fd, F_SETLEASE, F_WRLCK) == 0;
}

static int copy(int from, int to)
{
    struct stat status;
    ssize_t n;

    if (fstat(from, &status) < 0)
        return -errno;
    for (off_t at = 0; at < status.st_size;)
        if ((n = sendfile(to, from, &at, (size_t)(status.st_size - at))) <= 0)
            return n < 0 ? -errno : -EIO;
    fchown(to, (uid_t)-1, status.st_gid);
    if (fchmod(to, status.st_mode & 0777) < 0 ||
        futimens(to, (struct timespec[]){ status.st_atim, status.st_mtim }) < 0)
        return -errno;
    return 0;
}

/* Gives `name` to the file that has the name `temporary`, which is gone either way. */
static int put_in_place(int from_folder, const char *temporary, int folder, const char *name)
{
    int r = renameat(from_folder, temporary, folder, name) < 0 ? -errno : 0;

    if (r < 0)
        unlinkat(from_folder, temporary, 0);
    return r;
}

/* Parks an installed spare, and leaves an ordinary copy where it was. */
static int evict(const struct spares *spares, struct pool *pool, struct spare *spare)
{
    char path[PATH_MAX], temporary[NAME_SIZE];
    struct stat status;

    if (resolve_proc_link(fd_name(spare->fd).text, path) < 0)
        return -ENOENT;
    enum zone zone = spine_judge_write(spares->spine, path).zone;
    AUTO_CLOSE int folder = linkless_open_parent(path);
    AUTO_CLOSE int from = linkless_open(path, O_RDONLY | O_NONBLOCK, 0);
    if ((zone != ZONE_SERVED && zone != ZONE_GRANTED) || from < 0 || fstat(from, &status) < 0 ||
        !is_file_of(spare, &status))
        return -ENOENT;
    invent_name(temporary);
    AUTO_CLOSE int to = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = to < 0 ? -errno : copy(from, to);
    if (r == 0)
        r = park(spares, pool, spare);
    if (r == 0)
        return put_in_place(folder, temporary, folder, path_leaf(path));
    unlinkat(folder, temporary, 0);
    return r;
}

/* The idle spare in this state that was run longest ago, but later than `after`; or NULL. */
static struct spare *oldest(struct pool *pool, enum spare_state state, uint64_t after)
{
    struct spare *found = NULL;

    for (struct spare *spare = pool->spares; spare < pool->spares + POOL_SIZE; spare++)
        if (spare->state == state && spare->used_at >= after &&
            (!found || spare->used_at < found->used_at) && (spare->used_at == 0 || is_idle(spare)))
            found = spare;
    return found;
}

static struct spare *take(const struct spares *spares, struct pool *pool)
{
    struct spare *spare = oldest(pool, SPARE_PARKED, 0);

    if (!spare && (spare = oldest(pool, SPARE_FRESH, 0)))
        pool->fresh--;
    for (uint64_t after = 0; !spare && (spare = oldest(pool, SPARE_INSTALLED, after));) {
        after = spare->used_at + 1;
        if (evict(spares, pool, spare) < 0)
            spare = NULL;
    }
    return spare;
}

static int fill(const struct spare *spare, const char *path)
{
    AUTO_CLOSE int from = linkless_open(path, O_RDONLY | O_NONBLOCK, 0);

    if (from < 0)
        return from;
    chmod(fd_name(spare->fd).text, 0600);
    AUTO_CLOSE int to = open(fd_name(spare->fd).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return to < 0 ? -errno : copy(from, to);
}

static int move_to(const struct spares *spares, struct pool *pool, const struct spare *spare,
                   const char *path)
{
    AUTO_CLOSE int folder = linkless_open_parent(path);
    char name[NAME_SIZE];

    if (spare->state == SPARE_PARKED) {
        AUTO_CLOSE int parking = open_parking(spares, pool);

        name_spare(name, pool, spare);
        return put_in_place(parking, name, folder, path_leaf(path));
    }
    invent_name(name);
    if (linkat(AT_FDCWD, fd_name(spare->fd).text, folder, name, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return put_in_place(folder, name, folder, path_leaf(path));
}

/* A descriptor follows renames only of the name by which it was opened. */
static void track(struct spare *spare, const char *path)
{
    AUTO_CLOSE int fd = linkless_open(path, O_PATH, 0);
    struct stat status;

    spare->state = SPARE_LOST;
    if (fd < 0 || fstat(fd, &status) < 0 || !is_file_of(spare, &status))
        return;
    close_fd(&spare->fd);
    spare->fd = take_fd(&fd);
    spare->state = SPARE_INSTALLED;
}

static struct pool *pool_for(const struct spares *spares, const char *path)
{
    struct pool *closest = NULL;

    for (struct pool *pool = spares->pools; pool < spares->pools + spares->pool_count; pool++)
        if (path_within(path, pool->root) && (!closest || path_within(pool->root, closest->root)))
            closest = pool;
    return closest;
}

int spares_install(struct spares *spares, const char *path, const struct stat *status)
{
    struct pool *pool = pool_for(spares, path);
    struct spare *spare = find(spares, status, &pool);

    if (spare) {
        spare->used_at = ++spares->clock;
        return 0;
    }
    if (!pool || !(spare = take(spares, pool)))
        return -EMFILE;
    int r = fill(spare, path);
    if (r == 0)
        r = move_to(spares, pool, spare, path);
    if (r < 0) {
        pool->fresh += spare->state == SPARE_FRESH;
        return r;
    }
    spare->used_at = ++spares->clock;
    track(spare, path);
    return 0;
}
