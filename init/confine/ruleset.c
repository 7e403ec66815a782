#include "init/confine/ruleset.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "init/confine/port_rules.h"
#include "init/log/refuse.h"
#include "policy/util/file.h"

#define FS_MAKE_SOCKET 0x200u

struct builder {
    const struct boundary *boundary;
    const struct protection *protection; /* empty for the file guard */
    struct ruleset ruleset;
};

static void check(int result, const char *what)
{
    if (result < 0)
        refuse(result == -EMFILE ? "raise the limit on open files" : "run agent-init --doctor",
               "cannot make the Landlock rule for %s: %s", what, strerror(-result));
}

/* Adds the name of the entry of `folder` on the way to `goal`, if there is one. */
static void add_name_toward(struct strings *names, const char *folder, const char *goal)
{
    if (!path_within(goal, folder) || streq(goal, folder))
        return;
    const char *rest = goal + strlen(folder) + !streq(folder, "/");
    strings_adopt(names, xstrndup(rest, strcspn(rest, "/")));
}

/* Of a folder that can be passed through but not listed, as /home often is, only those we know. */
static void list_entries(struct strings *names, const struct boundary *boundary, int fd,
                         const char *path)
{
    int listing = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = listing < 0 ? NULL : fdopendir(listing);

    if (!folder) {
        check(errno == EACCES || errno == ENOTDIR ? 0 : -errno, path);
        add_name_toward(names, path, boundary->folder);
        for (size_t i = 0; i < boundary->hidden_count; i++)
            add_name_toward(names, path, boundary->hidden[i].path);
        for (size_t i = 0; i < boundary->writable.count; i++)
            add_name_toward(names, path, boundary->writable.items[i]);
        strings_sort_unique(names);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_type != DT_LNK && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strings_add(names, entry->d_name);
    closedir(folder);
}

/* Whether something hidden lies at, above or below the path. */
static bool meets_hidden(const struct builder *builder, const char *path)
{
    struct bearing read = protection_place(builder->protection, path).read;

    return read.rule || read.below || boundary_find_hidden_below(builder->boundary, path);
}

static bool is_left_out(const struct builder *builder, const char *path)
{
    const struct hidden *hidden = boundary_find_hidden(builder->boundary, path);
    struct placement place = protection_place(builder->protection, path);

    /* Below a root that leads to a protected path, the file guard goes on from here. */
    return (hidden && hidden->how == HIDDEN_BY_SIBLING_RULES) || place.read.rule ||
           (place.read.below && place.root);
}

/* Rights only add up, so a folder that leads to a hidden path is granted entry by entry. A rule on
 * a link binds to the link itself, which gives nothing. */
static void allow_reading(const struct builder *builder, int fd, const char *path)
{
    if (!meets_hidden(builder, path)) {
        int r = landlock_allow_fd(&builder->ruleset, fd, FS_READ_FILE);

        check(r == -EBADFD ? 0 : r, path); /* such as a namespace file, which Landlock ignores */
        return;
    }
    AUTO_STRINGS struct strings names = { 0 };
    list_entries(&names, builder->boundary, fd, path);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry_path = path_join(path, names.items[i]);

        if (is_left_out(builder, entry_path))
            continue;
        AUTO_CLOSE int entry = openat(fd, names.items[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (entry >= 0)
            allow_reading(builder, entry, entry_path);
        else if (errno == EMFILE || errno == ENOMEM)
            check(-errno, entry_path);
    }
}

static uint64_t rights_of(const struct boundary *boundary, const struct grant *grant)
{
    /* A contained command may be started in /tmp, above the ssh-agent's socket. Sockets that it
     * makes itself need no right. */
    bool with_sockets = boundary->containment == CONTAIN_BY_POLICY || !grant->reason;

    switch (grant->access) {
    case ACCESS_READ:
        return FS_READ;
    case ACCESS_WRITE:
        return FS_WRITE | (with_sockets ? FS_RESOLVE_UNIX : 0);
    case ACCESS_SOCKET:
        return FS_RESOLVE_UNIX;
    case ACCESS_EXECUTE:
        return FS_EXECUTE;
    case ACCESS_SHARED_MEMORY:
        return FS_READ | FS_WRITE_FILE | FS_MAKE_REG | FS_REMOVE_FILE | FS_TRUNCATE;
    case ACCESS_PRIVATE:
        return 0; /* Its rule is made when it is mounted. */
    case ACCESS_SHOWN:
        return FS_READ_FILE;
    }
    return 0;
}

/* The file guard adds the rules below a folder that leads to a protected path. It cannot bind a
 * socket for the app, so that right stays. */
static uint64_t withheld_at(const struct protection *protection, const char *real)
{
    struct bearing write = protection_place(protection, real).write;

    if (write.rule)
        return FS_WRITE;
    return write.below && protection->means == PROTECT_BY_GUARD ? FS_WRITE & ~FS_MAKE_SOCKET : 0;
}

static void add_grant(const struct builder *builder, const char *real, uint64_t wanted)
{
    const struct boundary *boundary = builder->boundary;
    struct trust trust = boundary_trust(boundary);
    uint64_t rights = wanted & builder->ruleset.fs;

    if (!rights)
        return;
    AUTO_WALK struct walk walk;
    int r = walk_open(&walk, real, &trust);
    walk_refuse_link(&walk, "the granted path", real);
    if (r == -ENOENT || r == -EACCES || r == -ENOTDIR)
        return; /* It stays denied. */
    check(r, real);
    rights &= ~withheld_at(builder->protection, walk.real);
    if ((rights & FS_READ_FILE) &&
        (meets_hidden(builder, walk.real) || boundary_find_hidden(boundary, walk.real))) {
        if (!is_left_out(builder, walk.real))
            allow_reading(builder, walk.fd, walk.real);
        rights &= ~(uint64_t)FS_READ_FILE;
    }
    check(landlock_allow_fd(&builder->ruleset, walk.fd, rights), real);
}

/* So that /dev/stdout can be opened. Pipes and sockets need no rule and take none. */
static void add_stdio(const struct builder *builder, int fd, bool is_input)
{
    int mode = fcntl(fd, F_GETFL);
    struct stat status;

    if (mode < 0 || (mode & O_PATH) || fstat(fd, &status) < 0 || S_ISDIR(status.st_mode) ||
        (mode & O_ACCMODE) == (is_input ? O_WRONLY : O_RDONLY))
        return;

    /* A file that was opened for appending must not be emptied by way of its name. */
    uint64_t writing = FS_WRITE_FILE | (mode & O_APPEND ? 0 : FS_TRUNCATE);
    int r = landlock_allow_fd(&builder->ruleset, fd, is_input ? FS_READ_FILE : writing);
    check(r == -EBADFD ? 0 : r, "stdio");
}

static struct ruleset create(const struct boundary *boundary, const struct protection *protection)
{
    struct builder builder = { .boundary = boundary, .protection = protection };
    bool hides = meets_hidden(&builder, "/");
    uint64_t handled = FS_WRITE | FS_RESOLVE_UNIX;

    handled |= boundary_limits_reads(boundary) ? FS_READ : hides ? FS_READ_FILE : 0;
    handled |= boundary->policy->sandbox.limits_exec ? FS_EXECUTE : 0;
    check(landlock_create(&builder.ruleset, boundary->abi, handled, port_rules_handled(boundary)),
          "this app");
    return builder.ruleset;
}

static void fill(const struct builder *builder, const int stdio[3])
{
    const struct boundary *boundary = builder->boundary;

    if (!boundary_limits_reads(boundary))
        add_grant(builder, "/", FS_READ);
    for (size_t i = 0; i < boundary->grant_count; i++)
        add_grant(builder, boundary->grants[i].real, rights_of(boundary, &boundary->grants[i]));
    for (int i = 0; i < 3; i++)
        add_stdio(builder, stdio[i], i == STDIN_FILENO);
    check(port_rules_add(&builder->ruleset, boundary), "a port");
}

struct ruleset ruleset_create(const struct boundary *boundary)
{
    return create(boundary, &boundary->protection);
}

void ruleset_fill(struct ruleset ruleset, const struct boundary *boundary, const int stdio[3])
{
    fill(&(struct builder){ boundary, &boundary->protection, ruleset }, stdio);
}

struct ruleset ruleset_build(const struct boundary *boundary, const int stdio[3])
{
    struct ruleset ruleset = ruleset_create(boundary);

    ruleset_fill(ruleset, boundary, stdio);
    return ruleset;
}

static void allow_path(const struct ruleset *ruleset, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

    if (fd >= 0)
        check(landlock_allow_fd(ruleset, fd, rights), path);
}

struct ruleset ruleset_build_for_guard(const struct boundary *boundary, const int stdio[3])
{
    const struct protection none = { 0 };
    struct ruleset ruleset = create(boundary, &none);

    fill(&(struct builder){ boundary, &none, ruleset }, stdio);
    allow_path(&ruleset, "/proc", FS_READ);
    allow_path(&ruleset, "/proc/self/exe", FS_READ_FILE | FS_EXECUTE);
#ifdef SANITIZED /* That build has a loader and libraries. */
    allow_path(&ruleset, "/usr", FS_READ_FILE | FS_EXECUTE);
#endif
    return ruleset;
}
