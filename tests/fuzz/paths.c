/* The file guard's handling of a path, against the kernel's, in a small tree full of links. The
 * input's first byte chooses how to look, and the rest is the path. It is also read as git's
 * configuration. Nothing is opened but with O_PATH. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "init/fileguard/resolve.h"
#include "init/fileguard/spine.h"
#include "init/os/linkless.h"
#include "init/os/tree.h"
#include "policy/git_config.h"
#include "policy/util/file.h"
#include "tests/fuzz/fuzz.h"

static char top[PATH_MAX];
static int top_fd = -1;
static struct protection protection;
static struct spine spine;
static struct stat guarded[4]; /* The first is hidden. */

static void remove_tree(void)
{
    tree_remove(top);
}

static void protect(const char *name, bool hides)
{
    AUTO_FREE char *path = path_join(top, name);

    protection_add(&protection,
                   &(struct path_rule){ path, strchr(name, '*'), .hides = hides, .origin = "" });
}

static void make_tree(void)
{
    static const char *const folders[] = { "g", "g/h", "s", "s/d" };
    static const char *const files[] = { "e.1", "g/c", "g/h/p", "f", "s/f" };
    static const char *const links[][2] = {
        { "l", "g/h" }, { "s/u", ".." }, { "s/e", "../e.1" },
        { "o", "o" },   { "n", "g/x" },  { "s/d/c", "../u/l/../c" },
        { "t", "s/" },
    };
    char name[] = "/tmp/fuzz-paths.XXXXXX";

    HOLDS(mkdtemp(name) && realpath(name, top) && atexit(remove_tree) == 0);
    top_fd = open(top, O_PATH);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        HOLDS(mkdirat(top_fd, folders[i], 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        HOLDS(mknodat(top_fd, files[i], S_IFREG | 0600, 0) == 0);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        HOLDS(symlinkat(links[i][1], top_fd, links[i][0]) == 0);
    HOLDS(symlinkat(top, top_fd, "a") == 0);
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        HOLDS(fstatat(top_fd, i < 3 ? files[i] : "g", &guarded[i], 0) == 0);
    strings_add(&protection.roots, top);
    protect("e.*", true);
    protect("g/c", false);
    protect("g/h", false);
    protect("g/x", false);
    HOLDS(spine_build(&spine, &protection, &(struct ruleset){ .fd = -1 }) == 0);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whatever the guard would open by this name is nothing protected. */
static void check_verdicts(const char *resolved)
{
    AUTO_CLOSE int fd = linkless_open(resolved, O_PATH | O_NOFOLLOW, 0);
    enum zone write = spine_judge_write(&spine, resolved).zone;
    enum zone read = spine_judge_read(&spine, resolved).zone;
    struct stat status;

    HOLDS(path_within(resolved, top) || (write != ZONE_SERVED && read != ZONE_SERVED));
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    HOLDS(!is_same(&status, &guarded[0]) || read == ZONE_PROTECTED);
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        HOLDS(!is_same(&status, &guarded[i]) || write == ZONE_PROTECTED || write == ZONE_SPINE);
}

static void check_lookup(const struct lookup *lookup)
{
    char resolved[PATH_MAX];
    struct stat ours, theirs;
    int r = resolve(resolved, lookup);

    if (r == 0) {
        AUTO_FREE char *closed = xformat("%s/", streq(resolved, "/") ? "" : resolved);

        HOLDS(resolved[0] == '/' && !strstr(closed, "//") && !strstr(closed, "/./") &&
              !strstr(closed, "/../"));
        check_verdicts(resolved);
    }

    /* The callers mind a final slash. What /proc holds is not the same from one call to the next.
     */
    if (ends_with(lookup->path, "/") || strstr(lookup->path, "proc") ||
        strstr(lookup->path, "dev") || strlen(lookup->path) > PATH_MAX / 2)
        return;
    bool exists =
        fstatat(top_fd, lookup->path, &theirs, lookup->follows ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    bool is_found = r == 0 && lstat(resolved, &ours) == 0;
    HOLDS(exists == is_found && (!exists || is_same(&ours, &theirs)));
}

static void on_setting(const char *key, const char *value, void *context)
{
    HOLDS(made_of(key, LOWERCASE DIGITS "-.") && strlen(value) < strlen(context));
}

void fuzz_paths(const uint8_t *data, size_t size)
{
    if (size == 0)
        return;
    AUTO_FREE char *path = xstrndup((const char *)data + 1, size - 1);
    if (top_fd < 0)
        make_tree();
    check_lookup(&(struct lookup){ getpid(), top, path, data[0] & 1, data[0] & 2 });
    git_config_parse(path, on_setting, path);
}
