#include "init/os/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "policy/util/file.h"

#define MOVE_ROUNDS 100

const char *cgroup_fault(const char *home)
{
    AUTO_FREE char *self = xformat("%d", getpid());
    struct statfs mount;

    if (statfs(CGROUP_ROOT, &mount) < 0 || mount.f_type != CGROUP2_SUPER_MAGIC)
        return CGROUP_ROOT " is not cgroup v2";
    if (access(CGROUP_ROOT "/cgroup.subtree_control", W_OK) < 0 || access(CGROUP_ROOT, W_OK) < 0)
        return CGROUP_ROOT " is not writable";

    /* Only the machine's top group has no type. */
    if (access(CGROUP_ROOT "/cgroup.type", F_OK) < 0 ||
        !(cgroup_lists(CGROUP_ROOT, "cgroup.procs", self) ||
          cgroup_lists(home, "cgroup.procs", self)))
        return CGROUP_ROOT " is not this container's own cgroup";
    return NULL;
}

char *cgroup_own(void)
{
    AUTO_FREE char *table = cgroup_read("/proc/self", "cgroup");

    /* With cgroup v1 beside it, the first line is another. */
    return table && starts_with(table, "0::/") ? xformat(CGROUP_ROOT "%s", table + strlen("0::"))
                                               : NULL;
}

int cgroup_write(const char *group, const char *file, const char *format, ...)
{
    AUTO_FREE char *path = path_join(group, file);
    AUTO_TEXT struct text value = { 0 };
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    va_list args;

    if (fd < 0)
        return -errno;
    va_start(args, format);
    text_vprintf(&value, format, args);
    va_end(args);
    return fd_write_all(fd, value.data, value.length);
}

char *cgroup_read(const char *group, const char *file)
{
    AUTO_FREE char *path = path_join(group, file);
    AUTO_TEXT struct text value = { 0 };

    if (file_read(path, FILE_SIZE_MAX, &value) < 0)
        return NULL;
    return xstrndup(text_string(&value), value.length - ends_with(text_string(&value), "\n"));
}

static void read_words(struct strings *out, const char *group, const char *file)
{
    AUTO_FREE char *contents = cgroup_read(group, file);

    strings_split(out, contents ? contents : "", " \n");
}

bool cgroup_lists(const char *group, const char *file, const char *word)
{
    AUTO_STRINGS struct strings words = { 0 };

    read_words(&words, group, file);
    return strings_has(&words, word);
}

uint64_t cgroup_count(const char *group, const char *file, const char *key)
{
    AUTO_STRINGS struct strings words = { 0 };

    read_words(&words, group, file);
    for (size_t i = 0; i + 1 < words.count; i += 2)
        if (streq(words.items[i], key))
            return strtoull(words.items[i + 1], NULL, 10);
    return 0;
}

/* A process may fork while the others are moved, hence the rounds. */
int cgroup_move_all(const char *from, const char *to)
{
    for (int round = 0; round < MOVE_ROUNDS; round++) {
        AUTO_STRINGS struct strings pids = { 0 };

        read_words(&pids, from, "cgroup.procs");
        if (pids.count == 0)
            return 0;
        if (strings_has(&pids, "0")) /* one of another pid namespace */
            return -EBUSY;
        for (size_t i = 0; i < pids.count; i++) {
            int r = cgroup_write(to, "cgroup.procs", "%s", pids.items[i]);

            if (r < 0 && r != -ESRCH)
                return r;
        }
    }
    return -EBUSY;
}
