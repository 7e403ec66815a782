#include "init/os/process.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "policy/util/file.h"

#define GENERATIONS_MAX 1024

long process_status(pid_t pid, const char *key, int base)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", pid), *label = xformat("\n%s:", key);
    AUTO_TEXT struct text contents = { 0 };
    int r = file_read(path, FILE_SIZE_MAX, &contents);

    if (r < 0)
        return r;
    const char *line = strstr(text_string(&contents), label);
    return line ? strtol(line + strlen(label), NULL, base) : -ENODATA;
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;

    snprintf(name.text, sizeof(name.text), "/proc/self/fd/%d", fd);
    return name;
}

char *process_fd_path(int fd)
{
    char target[PATH_MAX];
    ssize_t n = readlink(fd_name(fd).text, target, sizeof(target));

    return n > 0 && n < PATH_MAX ? xstrndup(target, (size_t)n) : NULL;
}

bool process_is_within(pid_t pid, pid_t ancestor)
{
    for (int i = 0; i < GENERATIONS_MAX && pid > 0; i++) {
        if (pid == ancestor)
            return true;
        pid = (pid_t)process_status(pid, "PPid", 10);
    }
    return false;
}

void process_raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}
