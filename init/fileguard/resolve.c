#include "init/fileguard/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/os/linkless.h"
#include "init/os/walk.h"
#include "policy/util/base.h"

struct resolver {
    const struct lookup *lookup;
    char *done; /* "" for the root */
    size_t length;
    char rest[2 * PATH_MAX];
    unsigned links;
    bool is_linkless; /* Known already, so there is no need to look at each segment. */
};

static int read_link(const char *link, char out[PATH_MAX])
{
    ssize_t n = readlink(link, out, PATH_MAX);

    if (n < 0)
        return -errno;
    if (n == PATH_MAX)
        return -ENAMETOOLONG;
    out[n] = '\0';
    return 0;
}

int resolve_proc_link(const char *link, char out[PATH_MAX])
{
    int r = read_link(link, out);

    return r == 0 && (out[0] != '/' || ends_with(out, " (deleted)")) ? -ENOENT : r;
}

static void cut(struct resolver *resolver, size_t length)
{
    resolver->length = length;
    resolver->done[length] = '\0';
}

static void ascend(struct resolver *resolver)
{
    const char *slash = strrchr(resolver->done, '/');

    cut(resolver, slash ? (size_t)(slash - resolver->done) : 0);
}

static int descend(struct resolver *resolver, const char *name, size_t length)
{
    if (resolver->length + 1 + length >= PATH_MAX)
        return -ENAMETOOLONG;
    resolver->done[resolver->length] = '/';
    memcpy(resolver->done + resolver->length + 1, name, length);
    cut(resolver, resolver->length + 1 + length);
    return 0;
}

/* Returns -EINVAL if what has been reached is no link. */
static int read_target(const struct resolver *resolver, char target[PATH_MAX])
{
    const char *path = resolver->done;

    if (!starts_with(path, "/proc/"))
        return read_link(path, target);
    if (!streq(path, "/proc/self") && !streq(path, "/proc/thread-self"))
        return resolve_proc_link(path, target);
    snprintf(target, PATH_MAX, "%d", resolver->lookup->thread);
    return 0;
}

/* Puts the link's target before `*next`, which is what remains of the path. */
static int follow(struct resolver *resolver, const char *target, const char **next)
{
    size_t length = strlen(target), remaining = strlen(*next) + 1;

    if (++resolver->links > LINKS_MAX)
        return -ELOOP;
    if (length + remaining > sizeof(resolver->rest))
        return -ENAMETOOLONG;
    memmove(resolver->rest + length, *next, remaining);
    memcpy(resolver->rest, target, length); /* NOLINT(bugprone-not-null-terminated-result) */
    *next = resolver->rest;
    if (target[0] == '/')
        cut(resolver, 0);
    else
        ascend(resolver);
    return 0;
}

static int examine(struct resolver *resolver, const char **next)
{
    bool is_last = !(*next)[strspn(*next, "/")];
    char target[PATH_MAX];

    if (resolver->is_linkless || (is_last && !resolver->lookup->follows))
        return 0;
    int r = read_target(resolver, target);
    if (r == 0)
        return follow(resolver, target, next);
    if (r == -ENOENT && is_last && !resolver->lookup->must_exist)
        return 0;
    return r == -EINVAL ? 0 : r;
}

/* "file/.." leads nowhere. */
static int require_folder(const struct resolver *resolver)
{
    struct stat status;

    if (resolver->is_linkless || !resolver->length)
        return 0;
    if (lstat(resolver->done, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static int take_segment(struct resolver *resolver, const char **next)
{
    const char *name = *next;
    size_t length = strcspn(name, "/");

    *next += length;
    if (length <= 2 && strspn(name, ".") == length) {
        int r = require_folder(resolver);

        if (length == 2)
            ascend(resolver);
        return r;
    }
    int r = descend(resolver, name, length);
    return r < 0 ? r : examine(resolver, next);
}

/* Most paths have no link in them, and one call shows that. Returns 1 if so. */
static int probe(const struct lookup *lookup, const char *whole)
{
    AUTO_CLOSE int fd = linkless_open(whole, O_PATH | (lookup->follows ? 0 : O_NOFOLLOW), 0);

    if (fd >= 0)
        return 1;
    if (fd != -ENOENT)
        return 0;
    if (lookup->must_exist)
        return -ENOENT;
    return !strstr(whole, "/..") && !ends_with(whole, "/.");
}

int resolve(char out[PATH_MAX], const struct lookup *lookup)
{
    const char *base = lookup->path[0] == '/' ? "" : lookup->base;
    size_t base_length = streq(base, "/") ? 0 : strlen(base);
    struct resolver resolver; /* not zeroed, for its size */

    if (!lookup->path[0])
        return -ENOENT;
    if (base_length >= PATH_MAX || strlen(lookup->path) >= PATH_MAX)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(mempcpy(resolver.rest, base, base_length), "/"), lookup->path);
    int r = probe(lookup, resolver.rest);
    resolver.lookup = lookup;
    resolver.done = out;
    stpcpy(out, base);
    resolver.links = 0;
    resolver.is_linkless = r == 1;
    cut(&resolver, base_length);

    const char *next = resolver.rest + base_length;
    while (r >= 0 && *(next += strspn(next, "/")))
        r = take_segment(&resolver, &next);
    if (!resolver.length)
        memcpy(out, "/", sizeof("/"));
    return r < 0 ? r : 0;
}
